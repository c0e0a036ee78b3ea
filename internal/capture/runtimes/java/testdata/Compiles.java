import java.util.Arrays;
import javax.tools.ToolProvider;

// Compiles runs javac a number of times, on the arguments after that number.
public class Compiles {
    public static void main(String[] args) {
        for (int i = Integer.parseInt(args[0]); i > 0; i--) {
            int status = ToolProvider.getSystemJavaCompiler().run(null, null, null, Arrays.copyOfRange(args, 1, args.length));
            if (status != 0) System.exit(status);
        }
    }
}
