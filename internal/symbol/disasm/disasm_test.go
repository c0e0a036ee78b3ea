package disasm

import (
	"bytes"
	"debug/elf"
	"encoding/hex"
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	for _, c := range []struct {
		machine    elf.Machine
		code, want string
		use        Use
		target     uint64
	}{
		{elf.EM_X86_64, "c5f877 c3", "vzeroupper; ret", None, 0},
		{elf.EM_X86_64, "f30f1efa 55", "endbr64; push   %rbp", None, 0},
		{elf.EM_X86_64, "c5fd6f0510000000", "vmovdqa 0x10(%rip),%ymm0", Memory, 0x1018},
		{elf.EM_X86_64, "66480f38f6c3 f3480f38f6c3", "adcx   %rbx,%rax; adox   %rbx,%rax", None, 0},
		{elf.EM_X86_64, "e8fb0f0000", "call   2000", Call, 0x2000},
		{elf.EM_X86_64, "75f0", "jne    ff2", Jump, 0xff2},
		{elf.EM_X86_64, "3effe0", "notrack jmp *%rax", None, 0},
		{elf.EM_X86_64, "65488b042500000000", "mov    %gs:0x0,%rax", None, 0},
		{elf.EM_X86_64, "8fe878c2c00e c3", "(unknown); ret", None, 0},   // XOP
		{elf.EM_X86_64, "d51801c8 c3", "(unknown); ret", None, 0},       // REX2
		{elf.EM_X86_64, "62f4fc1883c001 c3", "(unknown); ret", None, 0}, // APX
		{elf.EM_X86_64, "06 e8", "(bad); (bad)", None, 0},
		{elf.EM_AARCH64, "2000e0b8 3f2303d5", "ldaddal w0, w0, [x1]; paciasp", None, 0},
		{elf.EM_AARCH64, "00040094", "bl     2000", Call, 0x2000},
		{elf.EM_AARCH64, "400000b4 00", "cbz    x0, 1008; (bad)", Jump, 0x1008},
	} {
		code, err := hex.DecodeString(strings.ReplaceAll(c.code, " ", ""))
		if err != nil {
			t.Fatal(err)
		}
		instructions, err := Decode(c.machine, code, 0x1000)
		if err != nil {
			t.Fatal(err)
		}
		var texts []string
		for _, in := range instructions {
			texts = append(texts, in.String())
		}
		if got, first := strings.Join(texts, "; "), instructions[0]; got != c.want || first.Use != c.use || first.Target != c.target {
			t.Errorf("%s is %q, use %d of %#x; want %q, use %d of %#x",
				c.code, got, first.Use, first.Target, c.want, c.use, c.target)
		}
	}
	if _, err := Decode(elf.EM_386, []byte{0x90}, 0); err == nil || !strings.Contains(err.Error(), "386") {
		t.Errorf("32-bit code gives the error %v", err)
	}
}

func TestCallThroughConstant(t *testing.T) {
	// mov x10, #-0x1235; movk x10, #0x8012, lsl #16; movk x10, #0x8000, lsl #32; blr x10; blr x10
	instructions, err := Decode(elf.EM_AARCH64, []byte("\x8a\x46\x82\x92\x4a\x02\xb0\xf2\x0a\x00\xd0\xf2\x40\x01\x3f\xd6\x40\x01\x3f\xd6"), 0)
	if err != nil || instructions[3].Use != Register || instructions[3].Target != 0xffff80008012edcb || instructions[4].Use != None {
		t.Errorf("got %#v, %v", instructions, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xc5\xf8\x77\x62\xf1\x55\x59\x58\x64\x8b\xf0\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00"))
	f.Add([]byte("\x20\x00\xe0\xb8\x00\x04\x00\x94\x48"))
	f.Fuzz(func(t *testing.T, code []byte) {
		for _, machine := range []elf.Machine{elf.EM_X86_64, elf.EM_AARCH64} {
			instructions, err := Decode(machine, code, 0)
			var joined []byte
			for _, in := range instructions {
				if in.Addr != uint64(len(joined)) || in.Mnemonic == "" {
					t.Fatalf("after %d bytes comes %+v", len(joined), in)
				}
				joined = append(joined, in.Bytes...)
			}
			if err != nil || !bytes.Equal(joined, code) {
				t.Fatalf("the instructions cover %x: %v", joined, err)
			}
		}
	})
}
