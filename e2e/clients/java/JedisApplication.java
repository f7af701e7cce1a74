import java.time.Duration;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisPubSub;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.exceptions.JedisException;
import redis.clients.jedis.executors.RetryableCommandExecutor;
import redis.clients.jedis.providers.PooledConnectionProvider;
import redis.clients.jedis.providers.SentineledConnectionProvider;

/** An application that uses Jedis. */
final class JedisApplication extends Application {
    private static final String NAME = "jedis";

    public static void main(String[] arguments) throws InterruptedException {
        var client = connect();
        new Thread(() -> listen(client)).start();
        runRounds(NAME, client::set, client::get, client::publish);
    }

    // manual: begin
    static UnifiedJedis connect() {
        var config = DefaultJedisClientConfig.builder().user(USERNAME).password(PASSWORD).build();
        if (MODE.equals("Cluster")) {
            var nodes = Set.of(new HostAndPort(HOST, PORT));
            return RedisClusterClient.builder().nodes(nodes).clientConfig(config).build();
        }
        var provider = MODE.equals("Sentinel")
                ? new SentineledConnectionProvider(SENTINEL_GROUP, config,
                        Set.of(new HostAndPort(SENTINEL_HOST, 26379)),
                        DefaultJedisClientConfig.builder().build())
                : new PooledConnectionProvider(new HostAndPort(HOST, PORT), config);
        // Only the cluster client retries by itself.
        var executor = new RetryableCommandExecutor(provider, 10, Duration.ofSeconds(15));
        return RedisClient.builder()
                .connectionProvider(provider).commandExecutor(executor).clientConfig(config).build();
    }

    // Jedis ends a subscription for good when its connection closes.
    static void subscribe(UnifiedJedis client, JedisPubSub listener, String channel) {
        while (true) {
            try {
                client.subscribe(listener, channel);
                return;
            } catch (JedisException closed) {
                LockSupport.parkNanos(Duration.ofMillis(200).toNanos());
            }
        }
    }
    // manual: end

    private static void listen(UnifiedJedis client) {
        var listener = new JedisPubSub() {
            @Override
            public void onMessage(String channel, String message) {
                System.out.println("message");
            }
        };
        subscribe(client, listener, NAME);
        System.out.println("error the subscription has ended");
    }
}
