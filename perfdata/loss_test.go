package perfdata_test

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func TestLossesRoundTrip(t *testing.T) {
	losses := rapid.SliceOfN(rapid.Make[record.Loss](), 1, 4)
	for seed := range 50 {
		want := losses.Example(seed)
		var pipe bytes.Buffer
		w, err := perfdata.NewWriter(&pipe, []perfdata.Event{{Name: "cycles"}}, perfdata.Header{Losses: want}, perfdata.Options{Pipe: true})
		if err != nil || w.Close() != nil {
			t.Fatal("cannot write: ", err)
		}
		r, err := perfdata.NewReader(&pipe)
		if err != nil {
			t.Fatal(err)
		}
		for _, err := range r.Records() {
			if err != nil {
				t.Fatal(err)
			}
		}
		if got := r.Header().Losses; !slices.Equal(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
}
