// Virtual computes on a virtual thread, before and after it has waited. It needs JDK 21.
public class Virtual {
    static volatile long sink;

    static void spin() {
        for (int i = 0; i < 20_000_000; i++) sink += i;
    }

    static void before() {
        spin();
    }

    static void after() {
        Thread.yield();
        spin();
    }

    static void nest(int depth) {
        if (depth > 0) {
            nest(depth - 1);
            return;
        }
        before();
        after();
    }

    public static void main(String[] args) throws Exception {
        Runnable task = () -> nest(10);
        Object thread = Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        ((Thread) thread).join();
    }
}
