package changes

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/change"
)

func TestMarkdownPutsNamesInCodeSpans(t *testing.T) {
	r := &change.Report{
		Commands: [2]string{"cc @flags #12", "echo `date`"},
		Rows:     []change.Row{{Name: "operator|@plt", Values: [2][]float64{{1}, {2}}}},
	}
	var out strings.Builder
	if err := Markdown(&out, r); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"- Old: `cc @flags #12`\n", "- New: `` echo `date` ``\n", "| `operator\\|@plt` | 1 | 2 |"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}
