package disasm

import (
	"debug/elf"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// someOfEachKind keeps a few instructions for each opcode and kind of operand.
func someOfEachKind(code []byte) (kept []byte) {
	type kind struct {
		prefixes                             string
		rex, scheme, table, opcode, mod, reg byte
	}
	seen := map[kind]int{}
	for len(code) > 0 {
		e, ok := split(code)
		if !ok {
			code = code[1:]
			continue
		}
		k := kind{string(e.prefixes), e.rex & rexW, e.scheme, e.table, e.opcode, e.mod, e.reg}
		seen[k]++
		if seen[k] <= 4 {
			kept = append(kept, e.bytes...)
		}
		code = code[len(e.bytes):]
	}
	return kept
}

// This checks both Intel and Objdump, each against the other.
func TestIntelAgreesWithObjdump(t *testing.T) {
	testenv.NeedHost(t)
	objdump := Objdump{Path: testenv.Tool(t, "x86_64-linux-gnu-objdump"), Style: "intel"}
	size := regexp.MustCompile(`[A-Z]+ (PTR|BCST) |\{1to\d+\}`)
	for _, path := range []string{"/usr/lib/x86_64-linux-gnu/libc.so.6", "/usr/lib/x86_64-linux-gnu/libm.so.6"} {
		file, err := elf.Open(path)
		if err != nil {
			t.Skipf("needs %s", path)
		}
		defer file.Close()
		text := file.Section(".text")
		code, err := text.Data()
		if err != nil {
			t.Fatal(err)
		}
		ours, _ := Decode(file.Machine, someOfEachKind(code), text.Addr)
		theirs := slices.Clone(ours)
		Intel(file.Machine, ours)
		if err := objdump.Respell(file.Machine, theirs); err != nil {
			t.Fatal(err)
		}
		wrong := map[string]bool{}
		for i, in := range ours {
			got, want := strings.Join(strings.Fields(in.String()), " "), strings.Join(strings.Fields(theirs[i].String()), " ")
			if in.Mnemonic == Unknown || in.Bytes[0] == 0x9b || i > 0 && ours[i-1].Bytes[0] == 0x9b {
				continue // objdump joins fwait to what follows
			}
			if !strings.Contains(got, " PTR ") && strings.Contains(got, "mm") {
				got, want = size.ReplaceAllString(got, ""), size.ReplaceAllString(want, "")
			}
			if strings.Contains(got, "[rip-") { // objdump writes it without a sign
				got, _, _ = strings.Cut(got, "[rip")
				want, _, _ = strings.Cut(want, "[rip")
			}
			if !equivalent(got, want) && !wrong[in.Mnemonic] {
				wrong[in.Mnemonic] = true
				t.Errorf("%x: got %s, want %s", in.Bytes, got, want)
			}
		}
	}
}
