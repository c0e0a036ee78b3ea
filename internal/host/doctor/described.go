package doctor

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/host/runtimeenv"
)

// node checks the folder in which Node.js writes its perf map.
func node() Finding {
	if err := unix.Access("/tmp", unix.W_OK); err != nil {
		why := fmt.Sprintf("Node.js describes its code in /tmp, which cannot be written: %v", err)
		return Finding{Status: Unavailable, Why: why, Fix: "Give the program a /tmp that it can write"}
	}
	return described(runtimeenv.Node)
}

// dotnet checks the folder in which .NET writes its jitdump, which it also maps as code.
func dotnet() Finding {
	const fix = "Name a folder in TMPDIR that can be written, and is not mounted noexec"
	var mounted unix.Statfs_t
	folder := os.TempDir()
	if unix.Access(folder, unix.W_OK) != nil || unix.Statfs(folder, &mounted) != nil || mounted.Flags&unix.ST_NOEXEC != 0 {
		return Finding{Status: Unavailable, Why: ".NET cannot describe its code in " + folder, Fix: fix}
	}
	return described(runtimeenv.DotNet)
}

func described(r runtimeenv.Runtime) Finding {
	return Finding{
		Status: Limited,
		Why:    "functions are named in a command that flame or record --runtime-env starts, but not in a process that runs already",
		Fix:    "For -p, start the process with " + r.Assignments(os.Environ()),
	}
}
