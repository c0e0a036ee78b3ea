package moments

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestListsComeBackAsTheyWereAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	times := map[string]func(i uint64) uint64{
		"rising":   func(i uint64) uint64 { return 1000 * i },
		"equal":    func(uint64) uint64 { return 7 },
		"late":     func(i uint64) uint64 { return i/4 + random.Uint64N(50) },
		"falling":  func(i uint64) uint64 { return math.MaxUint64 - i/3 },
		"anywhere": func(uint64) uint64 { return random.Uint64() },
	}
	for name, timeOf := range times {
		for _, limit := range []int{0, 2000, 150_000} {
			for _, byTime := range []bool{false, true} {
				s := &Store{ByTime: byTime, limit: limit}
				want := make([][]Moment, 5) // The last two stay empty.
				for i := range uint64(20_000) {
					list := max(0, random.IntN(8)-5)
					m := Moment{timeOf(i), random.Uint64() >> random.IntN(64), random.Int32()}
					s.Add(list, m)
					want[list] = append(want[list], m)
				}
				s.Finish()
				for i, list := range want {
					if byTime {
						slices.SortStableFunc(list, func(a, b Moment) int { return cmp.Compare(a.Time, b.Time) })
					}
					if !slices.Equal(slices.Collect(s.All(i)), list) {
						t.Errorf("%s times, a limit of %d, by time %t: list %d differs", name, limit, byTime, i)
					}
				}
				if spilled := s.file.file != nil; spilled != (limit > 0) {
					t.Errorf("with a limit of %d, spilled is %t", limit, spilled)
				}
				if err := cmp.Or(s.Err(), s.Close()); err != nil {
					t.Error(err)
				}
			}
		}
	}
}

func fill(s *Store) {
	for i := range uint64(10_000) {
		s.Add(int(i/1000), Moment{Time: i})
	}
}

func TestMemoryIsBoundedAndNoFileIsLeft(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	s := &Store{limit: 500}
	defer s.Close()
	fill(s)
	held := 0
	for _, l := range s.lists {
		held += cap(l.buffer)
	}
	if held > 5*s.limit {
		t.Errorf("the lists hold %d bytes", held)
	}
	if names, err := os.ReadDir(dir); err != nil || len(names) > 0 || s.file.size == 0 {
		t.Errorf("with %d bytes written, the folder has %v, %v", s.file.size, names, err)
	}
}

func TestAFailureToReadIsTold(t *testing.T) {
	s := &Store{limit: 500}
	fill(s)
	_ = s.file.file.Close()
	if got := slices.Collect(s.All(0)); s.Err() == nil || len(got) > 0 {
		t.Errorf("got %d moments, and %v", len(got), s.Err())
	}
}

func TestWhatCannotBeWrittenStaysInMemory(t *testing.T) {
	var notices []string
	notice := func(text string) { notices = append(notices, text) }
	full, unmade := &Store{limit: 500, Notice: notice}, &Store{limit: 500, Notice: notice}
	fill(full)
	writable := full.file.file
	defer writable.Close()
	var err error
	if full.file.file, err = os.Open(fmt.Sprintf("/proc/self/fd/%d", writable.Fd())); err != nil {
		t.Fatal(err)
	}
	fill(full)
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	fill(unmade)
	fill(unmade)
	for i, s := range []*Store{full, unmade} {
		s.Finish()
		got := slices.Collect(s.All(3))
		if err := cmp.Or(s.Err(), s.Close()); err != nil || len(got) != 2000 || got[0].Time != 3000 || got[1999].Time != 3999 {
			t.Errorf("store %d: got %d moments, and %v", i, len(got), err)
		}
	}
	if len(notices) != 2 || !strings.Contains(notices[0], "set TMPDIR") {
		t.Errorf("notices: %q", notices)
	}
}

func TestALogIsRenumberedTwice(t *testing.T) {
	var l Log
	for cell := range int32(4) {
		l.Add(Moment{Time: uint64(cell), Cell: cell})
	}
	l.Renumber([]int32{-1, 0, 1, 2})
	l.Renumber([]int32{0, -1, 1})
	if got, want := slices.Collect(l.All()), []Moment{{Time: 1}, {Time: 3, Cell: 1}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
