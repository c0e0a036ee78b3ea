//go:build peer

package carry_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const dotnetShop = `using System.Runtime.CompilerServices;
class Shop {
	[MethodImpl(MethodImplOptions.NoInlining)]
	static long Heavy(int n) { long s = 0; for (int i = 0; i < n; i++) s = (s * 31 + i) % 1000003; return s; }
	[MethodImpl(MethodImplOptions.NoInlining)]
	static long Light(int n) { long s = 0; for (int i = 0; i < n; i++) s = (s * 37 + i) % 1000003; return s; }
	static void Main() {
		long sum = 0;
		for (int i = 0; i < 300; i++) sum += Heavy(300000) + Light(100000);
		System.Console.WriteLine(sum);
	}
}`

// The compiler is run directly, so nothing is restored from the network.
func TestFlameNamesDotNet(t *testing.T) {
	d := newDesk(t)
	dotnet, err := filepath.EvalSymlinks(testenv.Tool(t, "dotnet"))
	d.must(err)
	find := func(pattern string) string {
		found, _ := filepath.Glob(filepath.Join(filepath.Dir(dotnet), pattern))
		if len(found) == 0 {
			t.Skipf("dotnet has no %s", pattern)
		}
		return found[0]
	}
	temporary := t.TempDir()
	d.env = append(d.env, "DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "TMPDIR="+temporary)
	const config = `{"runtimeOptions": {"rollForward": "LatestMajor", "framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}}}`
	d.must(os.WriteFile(d.path("shop.cs"), []byte(dotnetShop), 0o600))
	d.must(os.WriteFile(d.path("shop.runtimeconfig.json"), []byte(config), 0o600))
	const references = "packs/Microsoft.NETCore.App.Ref/*/ref/*/"
	d.run(dotnet, find("sdk/*/Roslyn/bincore/csc.dll"), "-o", "-out:shop.dll", "shop.cs",
		"-r:"+find(references+"System.Runtime.dll"), "-r:"+find(references+"System.Console.dll"))

	d.expect(d.run(built.path, flameArgs(dotnet, d.path("shop.dll"))...).Stderr, "set DOTNET_PerfMapEnabled", "!symbols")
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	report := d.elsewhere("-g", "none").Stdout
	d.wantThreeToOne(report, "Shop::Heavy(int32)", "Shop::Light(int32)")
	d.expect(report, "System.Console::WriteLine(int64)") // It was compiled ahead of time.
	d.wantWhole("perf.data", "Shop::Heavy", "Shop::Main", "coreclr_execute_assembly")
	// Both loops are optimized while they run, which misleads a walk of frame pointers.
	d.expect(d.run(built.path, "convert", "-i", "perf.data", "--to", "folded", "-o", "-").Stdout,
		"Main();int64 [shop] Shop::Heavy(int32) ", "!Heavy(int32);int64 [shop] Shop::Heavy")
	d.expect(d.record("-g", "--runtime-env", dotnet, d.path("shop.dll")).Stderr, "lack its caller")
	d.expect(d.run(built.path, "annotate", "-i", "perf.data", "--stdio").Stdout, "Shop::Heavy(int32)>:", "imul")
}
