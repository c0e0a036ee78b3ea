package exposition

import (
	"strings"
	"testing"
)

func TestWrite(t *testing.T) {
	var page Page
	runs := page.Family("runs_total", "Runs.")
	size := page.Family("size", "Size.")
	page.Family("unknown", "Never written.")
	size.Add(0.5, "unit", "")
	runs.Add(1e12, "name", "a\"} 1\n\\é\xff", "id", "7")
	var got strings.Builder
	if err := page.Write(&got); err != nil {
		t.Fatal(err)
	}
	want := `# HELP runs_total Runs.
# TYPE runs_total counter
runs_total{name="a\"} 1\n\\é` + "\uFFFD" + `ff",id="7"} 1000000000000
# HELP size Size.
# TYPE size gauge
size 0.5
`
	if got.String() != want {
		t.Errorf("got:\n%swant:\n%s", &got, want)
	}
}
