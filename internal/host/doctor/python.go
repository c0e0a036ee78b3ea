package doctor

import (
	"errors"

	"github.com/sideband-perf/sideband/internal/capture/runtimes/python"
)

func pythonFrames() Finding {
	err := python.Try()
	if err == nil {
		return Finding{Status: Works}
	}
	fix := "Use an amd64 kernel that has BTF, outside any sandbox that forbids bpf"
	if errors.Is(err, python.ErrNoPrivilege) {
		fix = useSudo
	}
	return Finding{Status: Limited, Why: "cannot read Python's frames with BPF: " + err.Error(), Fix: fix}
}
