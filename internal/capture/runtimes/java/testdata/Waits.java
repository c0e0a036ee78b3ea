import java.util.concurrent.locks.LockSupport;

// Waits waits in three methods, each in its own way, and prints for how long.
public class Waits {
    static void sleeps() throws Exception {
        Thread.sleep(30);
    }

    static void parks() {
        LockSupport.parkNanos(20_000_000);
    }

    static synchronized void waits() throws Exception {
        Waits.class.wait(10);
    }

    public static void main(String[] args) throws Exception {
        long[] spent = new long[3];
        for (int i = 0; i < 30; i++) {
            long start = System.nanoTime();
            switch (i % 3) {
                case 0 -> sleeps();
                case 1 -> parks();
                default -> waits();
            }
            spent[i % 3] += System.nanoTime() - start;
        }
        System.out.println("sleeps " + spent[0]);
        System.out.println("parks " + spent[1]);
        System.out.println("waits " + spent[2]);
    }
}
