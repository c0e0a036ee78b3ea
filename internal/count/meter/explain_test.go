//go:build linux

package meter

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

func TestLoaderErrorsBecomePlainWords(t *testing.T) {
	raw := explainLoad(fmt.Errorf("program after: load program: %w: func#0 @0 (3 line(s) omitted)", unix.EINVAL))
	err := explainProbe(new(ebpf.Program), raw)
	const want = "the kernel refuses to attach fentry and fexit to this program (EINVAL)"
	if err.Error() != want || !errors.Is(err, unix.EINVAL) {
		t.Errorf("got %v", err)
	}
}
