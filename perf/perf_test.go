package perf

import (
	"os/exec"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

func TestSmoke(t *testing.T) {
	f := record.Spec{Name: "page-faults", Attr: record.Attr{Type: record.PMUSoftware, Config: record.SoftwarePageFaults}}
	c := record.Spec{Name: "task-clock", Member: true, Attr: record.Attr{Type: record.PMUSoftware, Config: record.SoftwareTaskClock}}
	cmd := exec.Command("true")
	l, err := Start(cmd, []record.Spec{f, c}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	counts, err := l.Read()
	t.Log(counts)
	if err != nil || counts[0].Value == 0 || counts[1].Value == 0 {
		t.Fatal(counts, err)
	}
}
