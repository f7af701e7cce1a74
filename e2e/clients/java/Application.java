import java.util.function.BiConsumer;
import java.util.function.UnaryOperator;

/** What the Java applications share. */
abstract class Application {
    static final String MODE = System.getenv("MODE");
    static final String HOST = System.getenv("HOST");
    static final int PORT = Integer.parseInt(System.getenv().getOrDefault("PORT", "6379"));
    static final String USERNAME = System.getenv("USERNAME");
    static final String PASSWORD = System.getenv("PASSWORD");
    static final String SENTINEL_HOST = System.getenv("SENTINEL_HOST");
    static final String SENTINEL_GROUP = System.getenv("SENTINEL_GROUP");

    static {
        // Or a library's threads would keep alive a program that has failed to start.
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
    }

    static void report(Exception error) {
        System.out.println("error " + error.toString().replaceAll("\\s+", " "));
    }

    static void runRounds(
            String name,
            BiConsumer<String, String> set,
            UnaryOperator<String> get,
            BiConsumer<String, String> publish)
            throws InterruptedException {
        while (true) {
            try {
                var value = Long.toString(System.currentTimeMillis());
                for (int index = 0; index < 8; index++) {
                    var key = name + ":" + index;
                    set.accept(key, value);
                    var found = get.apply(key);
                    if (!value.equals(found)) {
                        throw new IllegalStateException(key + " is " + found + ", and not " + value);
                    }
                }
                publish.accept(name, value);
                System.out.println("commands");
            } catch (RuntimeException error) {
                report(error);
            }
            Thread.sleep(200);
        }
    }
}
