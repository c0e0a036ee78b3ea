package listing_test

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/view/listing"
)

// example has 4 samples with periods of 100, in a recording of 8 with 1000.
func example() (*annotate.Listing, listing.Events) {
	line := object.Line{Function: "spin", File: "/src/spin.c", Line: 7}
	return &annotate.Listing{
		Function: &annotate.Function{
			Symbol: object.Symbol{Name: "spin", Start: 0x100, End: 0x102}, Object: "app", Path: "/bin/app",
			Weights: annotate.Weights{{Samples: 4, Period: 100}},
		},
		Instructions: []annotate.Instruction{{
			Instruction: disasm.Instruction{Addr: 0x100, Bytes: []byte{0x90}, Mnemonic: "nop"},
			Line:        line, Source: []annotate.Source{{Number: 7, Text: "\twait();"}},
			Weights: annotate.Weights{{Samples: 3, Period: 60}},
		}, {
			Instruction: disasm.Instruction{Addr: 0x101, Bytes: []byte{0xc3}, Mnemonic: "ret"},
			Line:        line,
			Weights:     annotate.Weights{{Samples: 1, Period: 40}},
		}},
	}, listing.Events{Title: "cpu-clock", Indexes: []int{0}, Total: annotate.Weights{{Samples: 8, Period: 1000}}}
}

func TestWrite(t *testing.T) {
	for want, options := range map[string]listing.Options{
		"of app for cpu-clock (4 samples, percent: local period)": {},
		"         : spin(): spin.c\n         : 7    wait();\n":    {},
		"   60.00 :   100:   nop\n   40.00 :   101:   ret\n":      {},
		"   75.00 :   100:   nop\n":                               {Hits: true},
		"    6.00 :   100:   nop\n":                               {Global: true},
		"   37.50 :   100:   nop\n":                               {Global: true, Hits: true},
		"       3 :   100:   nop\n":                               {Figure: listing.Samples},
		"          60 :   100:   nop\n":                           {Figure: listing.Period},
		"101:   c3                      ret\n":                    {Raw: true},
		"\n  100.00 spin.c:7\n":                                   {HotLines: true},
		"nop // /src/spin.c:7\n":                                  {HotLines: true, FullPaths: true},
	} {
		var out strings.Builder
		l, events := example()
		if err := listing.Write(&out, l, events, options); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%+v: %v; want %q in\n%s", options, err, want, &out)
		}
	}
}

func TestWriteIndex(t *testing.T) {
	var out strings.Builder
	l, events := example()
	err := listing.WriteIndex(&out, []*annotate.Function{l.Function}, events.Indexes)
	if err != nil || out.String() != "# Samples  Symbol (Shared Object)\n        4  spin (app)\n" {
		t.Errorf("%q, %v", &out, err)
	}
}
