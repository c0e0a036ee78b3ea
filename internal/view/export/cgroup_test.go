package export_test

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/view/export"
)

func TestAFirefoxTrackNamesItsCgroup(t *testing.T) {
	p := profiles.Of(t, "app;main 1 500", "tool;main 1 600")
	p.Contexts[0].Labels = label.Set{}.With(label.Cgroup, "/web")
	var out strings.Builder
	err := export.Firefox(&out, p.Profile, p.Moments, export.Recording{})
	if text := out.String(); err != nil || !strings.Contains(text, `"name":"app (/web)"`) || !strings.Contains(text, `"name":"tool"`) {
		t.Errorf("got %v, %s", err, text)
	}
}
