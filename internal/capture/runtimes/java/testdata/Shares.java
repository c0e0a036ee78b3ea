import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Random;
import java.util.zip.Deflater;

// Shares spends its time in four ways, and prints the CPU time that each took.
// With a second argument it says when it is ready, and waits for its input to end.
public class Shares {
    static final ThreadMXBean clock = ManagementFactory.getThreadMXBean();
    static final byte[] noise = new byte[1 << 16];
    static final byte[] out = new byte[1 << 17];
    static final Deflater deflater = new Deflater();
    static volatile long sink;

    static long spin(long x) {
        for (long i = 0; i < 200_000; i++) x = x * 6364136223846793005L + (x >>> 7); // line: spin
        return x;
    }

    static long wrapper(long x) {
        return spin(x) + 1; // line: wrapper
    }

    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static void loops() {
        for (int i = 0; i < 40; i++) sink = wrapper(sink); // line: loops
    }

    static void calls() {
        for (int i = 0; i < 10; i++) sink += fibonacci(24);
    }

    static void compresses() {
        deflater.reset();
        deflater.setInput(noise);
        deflater.finish();
        while (!deflater.finished()) sink += deflater.deflate(out);
    }

    static void copies() {
        for (int i = 0; i < 1000; i++) System.arraycopy(noise, i & 7, out, 0, noise.length - 8);
        sink += out[5];
    }

    static void measure(long nanoseconds) {
        String[] names = {"loops", "calls", "compresses", "copies"};
        Runnable[] parts = {Shares::loops, Shares::calls, Shares::compresses, Shares::copies};
        int[] tenths = {4, 3, 2, 1};
        long[] spent = new long[parts.length];
        for (int round = 1; round <= 10; round++) {
            for (int i = 0; i < parts.length; i++) {
                while (spent[i] < nanoseconds * tenths[i] * round / 100) {
                    long start = clock.getCurrentThreadCpuTime();
                    parts[i].run();
                    spent[i] += clock.getCurrentThreadCpuTime() - start;
                }
            }
        }
        for (int i = 0; i < parts.length; i++) System.out.println(names[i] + " " + spent[i]);
    }

    public static void main(String[] args) throws Exception {
        new Random(1).nextBytes(noise);
        if (args.length > 1) {
            System.gc();
            System.out.println("ready");
            System.in.read();
        }
        measure(Long.parseLong(args[0]) * 1_000_000);
    }
}
