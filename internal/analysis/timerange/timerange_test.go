package timerange

import (
	"math"
	"slices"
	"testing"
)

func span() (Range, error) { return Range{1000, 2000}, nil }

func TestParse(t *testing.T) {
	for text, want := range map[string]Ranges{
		"":                        nil,
		"1.5,2":                   {{1.5e9, 2e9}},
		" 1.5, 2 ":                {{1.5e9, 2e9}},
		",1 123456789.000000001,": {{0, 1e9}, {123456789000000001, math.MaxUint64}},
		"10%/2":                   {{1100, 1199}},
		"10%":                     {{1000, 1099}},
		"0%-10%, 50%-100%":        {{1000, 1099}, {1500, 2000}},
	} {
		if got, err := Parse(text, span); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"2,1", "x", "1.0000000001", "-1,", "10%/11", "10%/0", "20%-10%", "101%", "NaN%", "5-10%"} {
		if got, err := Parse(text, span); err == nil {
			t.Errorf("%q: got %v, want an error", text, got)
		}
	}
}

func TestSlicesPartitionTheRecording(t *testing.T) {
	for time := uint64(1000); time <= 2000; time++ {
		n := 0
		for _, text := range []string{"25%/1", "25%/2", "25%/3", "25%/4"} {
			if ranges, err := Parse(text, span); err == nil && ranges.Contains(time) {
				n++
			}
		}
		if n != 1 {
			t.Fatalf("time %d lies in %d slices", time, n)
		}
	}
}
