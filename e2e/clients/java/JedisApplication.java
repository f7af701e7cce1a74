import java.util.Set;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisPubSub;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.RedisSentinelClient;
import redis.clients.jedis.UnifiedJedis;

/** An application that uses Jedis. */
final class JedisApplication extends Application {
    private static final String NAME = "jedis";

    public static void main(String[] arguments) throws InterruptedException {
        var client = connect();
        new Thread(() -> listen(client)).start();
        runRounds(NAME, client::set, client::get, client::publish);
    }

    private static UnifiedJedis connect() {
        // manual: begin
        var config = DefaultJedisClientConfig.builder().user(USERNAME).password(PASSWORD).build();
        return switch (MODE) {
            case "Service" -> RedisClient.builder().hostAndPort(HOST, PORT).clientConfig(config).build();
            case "Sentinel" -> RedisSentinelClient.builder()
                    .sentinels(Set.of(new HostAndPort(SENTINEL_HOST, 26379)))
                    .masterName(SENTINEL_GROUP)
                    .clientConfig(config)
                    .build();
            case "Cluster" -> RedisClusterClient.builder()
                    .nodes(Set.of(new HostAndPort(HOST, PORT)))
                    .clientConfig(config)
                    .build();
            default -> throw new IllegalArgumentException("there is no mode " + MODE);
        };
        // manual: end
    }

    /** Jedis ends a subscription for good when its connection fails. */
    private static void listen(UnifiedJedis client) {
        var listener = new JedisPubSub() {
            @Override
            public void onMessage(String channel, String message) {
                System.out.println("message");
            }
        };
        try {
            client.subscribe(listener, NAME);
            System.out.println("error the subscription has ended");
        } catch (RuntimeException error) {
            report(error);
        }
    }
}
