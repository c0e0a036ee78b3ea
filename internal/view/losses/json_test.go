package losses

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/record"
)

func TestJSONTellsBoundsFromExactFigures(t *testing.T) {
	exact, bound := record.Figure{N: 7, Exact: true}, record.Figure{N: 7}
	const event, misses = `{"events":[{"name":"e","samples":0,"lost":7,`, `"probe_missed":null,"recursion_missed":null,`
	const bpf = `"bpf":{"loaded":null,"captured":0,"missed":null}`
	for want, a := range map[string]loss.Account{
		event + `"dropped":null,` + misses + `"throttled_ns":null}],"metadata_lost":7,` + bpf + `}`: {
			Events: []loss.Event{{Name: "e", Loss: record.Loss{Lost: exact}}}, Metadata: exact,
		},
		event + `"dropped":7,` + misses + `"throttled_ns":7,"at_least":["lost","throttled_ns"]}],"metadata_lost":null,` + bpf + `}`: {
			Events: []loss.Event{{Name: "e", Loss: record.Loss{Lost: bound, Dropped: exact, Throttled: bound}}},
		},
		`{"events":[],"metadata_lost":7,` + bpf + `,"unattributed_lost":3,"at_least":["metadata_lost","unattributed_lost"]}`: {
			Metadata: bound, Unattributed: 3,
		},
	} {
		var got strings.Builder
		if err := JSON(&got, a); err != nil || got.String() != want+"\n" {
			t.Errorf("got %s%v\nwant %s", &got, err, want)
		}
	}
}
