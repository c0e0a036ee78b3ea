// Reads waits for a pipe, below a native frame that holds a buffer of 8 KB.
public class Reads {
    public static void main(String[] args) throws Exception {
        // The first read fills the buffer, so that its pages are in memory.
        var pipe = new ProcessBuilder("sh", "-c", "head -c 8192 /dev/zero; sleep 0.3; echo; sleep 0.3").start().getInputStream();
        while (pipe.read() >= 0) {}
        Thread.sleep(200); // Methods are read a little after their samples.
    }
}
