package machine

import (
	"math"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/record"
)

func TestGarbageInAChainIsNoLanguagesFrame(t *testing.T) {
	const garbage = 0x4956415741e58948
	frame := uint64(language.ID(1).At(0, language.Interpreted))
	var task Task
	task.Kernel.place(Mapping{End: math.MaxUint64, Object: &Object{Kind: Kernel}}, 1)
	task.Kernel.place(Mapping{Start: frame, End: frame + 1, Object: &Object{Kind: Language}}, 2)
	for addr, want := range map[uint64]*Space{garbage: &task.User, frame: &task.Kernel} {
		if task.SpaceOf(record.Link{Addr: addr, Mode: record.ModeUser}) != want {
			t.Errorf("%#x is looked up in the wrong space", addr)
		}
	}
}
