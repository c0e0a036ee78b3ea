package disasm

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// reference is an instruction as objdump sees it.
type reference struct {
	addr uint64
	size int
	text string
}

func objdump(t *testing.T, machine elf.Machine, code []byte) []reference {
	t.Helper()
	testenv.NeedHost(t)
	tool, arch := "x86_64-linux-gnu-objdump", "i386:x86-64"
	if machine == elf.EM_AARCH64 {
		tool, arch = "aarch64-linux-gnu-objdump", "aarch64"
	}
	path := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(path, code, 0o600); err != nil {
		t.Fatal(err)
	}
	out := testenv.Run(t, testenv.Tool(t, tool), "-Dz", "-b", "binary", "-m", arch, "--no-show-raw-insn", path).Stdout
	var all []reference
	for line := range strings.Lines(out) {
		head, text, ok := strings.Cut(line, ":\t")
		if addr, err := strconv.ParseUint(strings.TrimSpace(head), 16, 64); ok && err == nil {
			if n := len(all); n > 0 {
				all[n-1].size = int(addr - all[n-1].addr)
			}
			text, _, _ = strings.Cut(text, "//")
			all = append(all, reference{addr, len(code) - int(addr), strings.Join(strings.Fields(text), " ")})
		}
	}
	return all
}

// asObjdump spells an instruction as objdump does in a file without symbols.
func asObjdump(in Instruction) string {
	text, target := strings.TrimSpace(in.Mnemonic+" "+in.Operands), strconv.FormatUint(in.Target, 16)
	switch in.Use {
	case None:
		return text
	case Memory:
		return text + " # 0x" + target
	default:
		return strings.TrimSuffix(text, target) + "0x" + target
	}
}

// compare checks every instruction that objdump knows, and returns the share that we do not.
func compare(t *testing.T, machine elf.Machine, code []byte, references []reference) (unknown float64) {
	t.Helper()
	var total, unknowns int
	wrong, missing := map[string]string{}, map[string]int{}
	for _, want := range references {
		if strings.Contains(want.text, "(bad") || strings.Contains(want.text, "{ba") || strings.Contains(want.text, "bad}") || strings.HasPrefix(want.text, ".") ||
			machine == elf.EM_X86_64 && code[want.addr] == 0x9b { // objdump joins fwait to what follows
			continue
		}
		total++
		decode := new(Decoder).decodeAMD64
		if machine == elf.EM_AARCH64 {
			decode = decodeARM64
		}
		in := decode(code[want.addr:], want.addr)
		mnemonic, _, _ := strings.Cut(want.text, " ")
		got := asObjdump(in)
		if len(in.Bytes) == want.size && in.Mnemonic == Unknown {
			unknowns++
			missing[mnemonic]++
		} else if len(in.Bytes) != want.size || !equivalent(got, want.text) {
			wrong[mnemonic] = fmt.Sprintf("%x (%d): %s, want %s", in.Bytes, want.size, got, want.text)
		}
	}
	var report []string
	for _, text := range wrong {
		report = append(report, text)
	}
	slices.Sort(report)
	if len(report) > 0 || total == 0 {
		t.Errorf("of %d instructions, these kinds are wrong:\n%s", total, strings.Join(report, "\n"))
	}
	t.Logf("%d instructions, %d unknown: %v", total, unknowns, missing)
	return float64(unknowns) / float64(total)
}

// equivalent forgives what objdump shows of an encoding that has no effect.
func equivalent(got, want string) bool {
	plain := func(text string) string {
		words := slices.DeleteFunc(strings.Fields(text), func(word string) bool {
			return hasAnyPrefix(word, "rex data16 addr32 {evex} {vex}")
		})
		return strings.Join(words, " ")
	}
	if strings.Contains(got, "_c") && hasAnyPrefix(got, "mrs msr") { // a system register by its numbers
		return got[:3] == want[:3]
	}
	if strings.HasPrefix(got, "lsl %") { // Intel's manual has a source of 32 bits
		return strings.Contains(want, "lsl ")
	}
	if strings.HasPrefix(got, "vmpsadbw") && strings.HasPrefix(want, "vdbpsadbw") {
		return true // AVX10.2's, for which an older objdump ignores the selector
	}
	return got == want || plain(got) == plain(want)
}

func TestLibraries(t *testing.T) {
	for _, c := range []struct {
		path       string
		maxUnknown float64
	}{
		{"/usr/lib/x86_64-linux-gnu/libc.so.6", 0},
		{"/usr/lib/x86_64-linux-gnu/libm.so.6", 0.03},   // AMD's FMA4
		{"/usr/aarch64-linux-gnu/lib/libc.so.6", 0.001}, // SVE and memory tagging
		{"/usr/aarch64-linux-gnu/lib/libm.so.6", 0},
	} {
		t.Run(c.path, func(t *testing.T) {
			t.Parallel()
			file, err := elf.Open(c.path)
			if err != nil {
				t.Skipf("needs %s", c.path)
			}
			defer file.Close()
			code, err := file.Section(".text").Data()
			if err != nil {
				t.Fatal(err)
			}
			if unknown := compare(t, file.Machine, code, objdump(t, file.Machine, code)); unknown > c.maxUnknown {
				t.Errorf("%.3f%% of the instructions are unknown", 100*unknown)
			}
		})
	}
}

// compareEach compares instructions of which many are invalid, each in a slot of its own.
func compareEach(t *testing.T, candidates [][]byte) {
	t.Helper()
	// Whatever objdump makes of a candidate's end, it is in step again at the ret.
	padding := append(slices.Repeat([]byte{0x66}, 10), 0xc3)
	var code []byte
	starts := map[uint64]bool{}
	for _, c := range candidates {
		if e, ok := split(append(c, 0x11, 0x22, 0x33, 0x44, 0x55, 0x66, 0x77, 0x88)); ok {
			c = e.bytes
		}
		starts[uint64(len(code))] = true
		code = append(append(code, c...), padding...)
	}
	references := slices.DeleteFunc(objdump(t, elf.EM_X86_64, code), func(r reference) bool { return !starts[r.addr] })
	compare(t, elf.EM_X86_64, code, references)
}

func TestEveryLegacyOpcode(t *testing.T) {
	t.Parallel()
	var candidates [][]byte
	for _, table := range []string{"", "\x0f", "\x0f\x38", "\x0f\x3a"} {
		for opcode := range 256 {
			if table == "" && (oneByteForms[opcode] == 'x' || opcode == 0x9b) {
				continue
			}
			for _, prefix := range []string{"", "\x66", "\xf2", "\xf3", "\x4d", "\x66\x48"} {
				start := append([]byte(prefix+table), byte(opcode))
				for reg := range byte(8) {
					candidates = append(candidates, slices.Concat(start, []byte{0xc1 | reg<<3}), slices.Concat(start, []byte{0x44 | reg<<3, 0x8b, 0xf0}))
				}
			}
		}
	}
	for _, start := range []string{"\x0f\x01", "\xf3\x0f\x01", "\x0f\xae", "\xf3\x0f\x1e", "\xd8", "\xd9", "\xda", "\xdb", "\xdc", "\xdd", "\xde", "\xdf"} {
		for modRM := 0xc0; modRM <= 0xff; modRM++ {
			candidates = append(candidates, append([]byte(start), byte(modRM)))
		}
	}
	compareEach(t, candidates)
}

func TestEveryVectorOpcode(t *testing.T) {
	t.Parallel()
	var candidates [][]byte
	for n := range 3 * 256 * 8 {
		table, opcode, width, selector := byte(1+n>>11), byte(n>>3), byte(n&4<<5), byte(n&3)
		for i, operand := range [][]byte{{0xd1}, {0x64, 0x8b, 0xf0}, {0x35}} {
			for _, second := range []byte{0x78, 0x50} {
				start := width | second | selector
				candidates = append(candidates,
					append([]byte{vex3, 0xe0 | table, start, opcode}, operand...),
					append([]byte{vex3, 0x40 | table, start | 4, opcode}, operand...))
				for _, last := range []byte{0x08, 0x2b, 0xca, 0x59}[i/2*3:] {
					candidates = append(candidates, append([]byte{evex, 0xf0 | table, start | 4, last, opcode}, operand...))
				}
			}
		}
	}
	compareEach(t, candidates)
}

func TestRandomARM64(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	var code []byte
	for range 200_000 {
		code = binary.LittleEndian.AppendUint32(code, random.Uint32())
	}
	for _, free := range [][2]uint32{
		{0xd503201f, 0xfe0}, {0x08207c00, 0xc0df83ff}, {0xdac10000, 0x7fff}, {0xd61f0800, 0x16007ff}, {0x38a0c000, 0xc01f03ff}, {0xd5000000, 0x3fffff},
	} {
		for range 2000 {
			code = binary.LittleEndian.AppendUint32(code, free[0]|free[1]&random.Uint32())
		}
	}
	compare(t, elf.EM_AARCH64, code, objdump(t, elf.EM_AARCH64, code))
}
