package shorten

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sideband-perf/sideband/internal/view/terminal"
)

func TestShorten(t *testing.T) {
	for _, c := range []struct {
		name  string
		width int
		want  string
	}{
		{"std::vector<std::pair<int, long>>::push_back", 40, "std::vector<std::pair<…>>::push_back"},
		{"std::vector<std::pair<int, long>>::push_back", 30, "std::vector<…>::push_back"},
		{"std::vector<std::pair<int, long>>::push_back (inlined)", 40, "std::vector<…>::push_back (inlined)"},
		{"stream<wchar_t>::operator<<", 24, "stream<…>::operator<<"},
		{"example.com/pkg.(*Reader).Next", 24, "example.…(*Reader).Next"[:len("example.…")] + ".(*Reader).Next"},
		{"工作工作工作", 7, "工…工作"},
	} {
		if got := Name(c.name, c.width); got != c.want {
			t.Errorf("%q in %d cells is %q, want %q", c.name, c.width, got, c.want)
		}
	}
}

func TestShortNamesStayApart(t *testing.T) {
	long := strings.Repeat("std::string, ", 9)
	apple := "Crate<" + long + "Apple, " + long + "int>::weigh"
	pear := "Crate<" + long + "Pear, " + long + "int>::weigh"
	got := Names([]string{apple, pear}, []int{40, 40})
	if !strings.Contains(got[0], "Apple") || !strings.Contains(got[1], "Pear") ||
		!strings.HasSuffix(got[0], "::weigh") {
		t.Errorf("got %q", got)
	}
}

func TestShortNamesFit(t *testing.T) {
	name := rapid.StringOf(rapid.RuneFrom([]rune("ab<>(),: 工é")))
	rapid.Check(t, func(t *rapid.T) {
		start := name.Draw(t, "start")
		end := name.Draw(t, "end")
		width := rapid.IntRange(0, 30).Draw(t, "width")
		for _, got := range Names([]string{start + "工" + end, start + "巨" + end, start}, []int{width, width, width}) {
			if terminal.Cells(got) > width || !utf8.ValidString(got) {
				t.Fatalf("%q does not fit %d cells", got, width)
			}
		}
	})
}
