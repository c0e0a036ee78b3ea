package flame

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/symbol/object"
)

func TestAListingsTextIsEscapedAsJSONIs(t *testing.T) {
	for b := range 256 {
		text := "</script>" + string([]byte{byte(b)}) + `"é\&` + "\u2028"
		want, _ := json.Marshal(text)
		same(t, string(want), `"`+string(new(listingWriter).text(text).out)+`"`)
	}
}

func TestListings(t *testing.T) {
	f := &annotate.Function{Symbol: object.Symbol{Name: "sum"}, Weights: annotate.Weights{{}, {Samples: 2}}}
	l := &annotate.Listing{Instructions: []annotate.Instruction{{
		Instruction: disasm.Instruction{Addr: 0x1a, Mnemonic: "jmp", Operands: "20"}, TargetName: "sum+0x6",
		Line: object.Line{Function: "add", File: "/a/b.c"}, Source: []annotate.Source{{Number: 7, Text: "\ti++ \r"}},
		Weights: annotate.Weights{{}, {Period: 9}},
	}, {
		Instruction: disasm.Instruction{Addr: 0x1c, Mnemonic: "call", Operands: "40"}, TargetName: "summary", Note: "far",
	}}}
	w := listingWriter{events: []int{1, 0}}
	same(t, `{"samples":[2,0],"rows":[{"p":"b.c:7","t":"    i++","s":true,"i":1},`+
		`{"p":"1a","t":"jmp    20 \u003c+0x6\u003e","w":[9,0],"i":1},`+
		`{"p":"1c","t":"call   40 \u003csummary\u003e // far"}],"inlined":["add"]}`, string(w.write(Code{Function: f, Listing: l})))
	same(t, `{"problem":"no\ncode","samples":null,"rows":null}`, string(w.write(Code{Function: f, Err: errors.New("no\ncode")})))
}
