package configcmd

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestListGetAndSet(t *testing.T) {
	sideband, home := testenv.Sideband(t), t.TempDir()
	other, broken := "PERF_CONFIG="+filepath.Join(home, "other"), filepath.Join(home, "broken")
	if err := os.WriteFile(broken, []byte("[a]\nb = \x1b[2J\n?\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		env, args, stdout, stderr string
		status                    int
	}{
		{},
		{args: "Report.Children=false stat.big-num=no report.sort_order=dso,sym"},
		{args: "-l", stdout: "report.children=false\nreport.sort_order=dso,sym\nstat.big-num=no\n"},
		{args: "stat.big-num report.unset", stdout: "stat.big-num=no\n"},
		{args: "stat.big-num=yes nodot=1", stderr: "section.name", status: 129},
		{args: "stat.big-num yes", stderr: "stat.big-num=VALUE", status: 129},
		{args: "--user --system", stderr: "not both", status: 129},
		{args: "-l a.b", stderr: "no keys", status: 129},
		{env: other, args: "a.b=c=d"},
		{env: other, stdout: "a.b=c=d\n"},
		{env: other, args: "--user stat.big-num", stdout: "stat.big-num=no\n"},
		{env: other, args: "--user a.b=e", stderr: "other:2 overrides it"},
		{env: "PERF_CONFIG_NOGLOBAL=1", args: "a.b=f", stderr: "not read here"},
		{env: "PERF_CONFIG=" + broken, stdout: `a.b=\x1b[2J` + "\n", stderr: "broken:3", status: 1},
		{env: "PERF_CONFIG=" + broken, args: "a.b=1", stderr: "fixed first", status: 1},
		{env: "HOME=", args: "a.b=1", stderr: "Set HOME", status: 1},
	} {
		cmd := exec.Command(sideband, strings.Fields("config "+step.args)...)
		cmd.Env = append([]string{"HOME=" + home, "PERF_CONFIG_NOSYSTEM=1"}, strings.Fields(step.env)...)
		got := testenv.Try(t, cmd)
		if got.Stdout != step.stdout || got.Status != step.status || !strings.Contains(got.Stderr, step.stderr) ||
			step.stderr == "" && got.Stderr != "" {
			t.Errorf("%+v: got %+v", step, got)
		}
	}
}
