import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.api.sync.RedisClusterCommands;
import io.lettuce.core.pubsub.RedisPubSubAdapter;
import io.lettuce.core.pubsub.StatefulRedisPubSubConnection;

/** An application that uses Lettuce. */
final class LettuceApplication extends Application {
    private static final String NAME = "lettuce";

    public static void main(String[] arguments) throws InterruptedException {
        // manual: begin
        var address = MODE.equals("Sentinel")
                ? RedisURI.Builder.sentinel(SENTINEL_HOST, 26379, SENTINEL_GROUP)
                : RedisURI.Builder.redis(HOST, PORT);
        var uri = address.withAuthentication(USERNAME, PASSWORD).build();
        switch (MODE) {
            case "Service", "Sentinel" -> {
                var client = RedisClient.create(uri);
                run(client.connect().sync(), client.connectPubSub());
            }
            case "Cluster" -> {
                var client = RedisClusterClient.create(uri);
                run(client.connect().sync(), client.connectPubSub());
            }
        }
        // manual: end
        throw new IllegalArgumentException(NAME + " has no mode " + MODE);
    }

    private static void run(
            RedisClusterCommands<String, String> commands,
            StatefulRedisPubSubConnection<String, String> subscriber)
            throws InterruptedException {
        subscriber.addListener(new RedisPubSubAdapter<>() {
            @Override
            public void message(String channel, String message) {
                System.out.println("message");
            }
        });
        subscriber.sync().subscribe(NAME);
        runRounds(NAME, commands::set, commands::get, commands::publish);
    }
}
