package disasm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// supplement spells the instructions that x86asm lacks or mistakes for others.
func (e *encoding) supplement() (mnemonic string, operands []string, known bool) {
	if e.table == 0 && e.opcode == 0x90 && e.selector() == 0x66 && e.rex&rexB == 0 {
		return "xchg", slices.Repeat([]string{nth("%ax %rax", int(e.rex&rexW/rexW))}, 2), true
	}
	key := uint32(e.selector())<<16 | uint32(e.table)<<8 | uint32(e.opcode)
	form := plainForm(key)
	if form == "" && e.inMemory() {
		form = memoryForm(key<<4 | uint32(e.reg))
	} else if form == "" && e.hasModRM {
		if form = fixedForm(key<<8 | uint32(0xc0|e.reg<<3|e.rm)); form == "" {
			form = registerForm(key<<4 | uint32(e.reg))
		}
	}
	if form == "" {
		return "", nil, false
	}
	mnemonic, letters, _ := strings.Cut(form, " ")
	if narrow, wide, ok := strings.Cut(mnemonic, "|"); ok {
		mnemonic = narrow
		if e.rex&rexW != 0 {
			mnemonic = wide
		}
	}
	for _, letter := range letters {
		operands = append(operands, e.operand(letter))
	}
	return mnemonic, operands, true
}

// operand spells a letter of a form:
//
//	g  the general register in reg    e  the general register or the memory in r/m; q: always 64 bits
//	v  the vector register in reg     w  the vector register or the memory in r/m
//	m  the MMX register in r/m
//	i  the immediate                  0, a, A, C, D  %xmm0, %eax, %rax, %ecx, %edx
func (e *encoding) operand(letter rune) string {
	reg := e.extended(e.reg, rexR)
	rm := e.extended(e.rm, rexB)
	wide := e.rex&rexW != 0
	switch {
	case letter == 'i':
		return fmt.Sprintf("$%#x", e.immediate[0])
	case strings.ContainsRune("0aACD", letter):
		return nth("%xmm0 %eax %rax %ecx %edx", strings.IndexRune("0aACD", letter))
	case letter == 'g':
		return register(reg, wide)
	case letter == 'v':
		return "%xmm" + strconv.Itoa(int(reg))
	case e.inMemory():
		return e.memory(signed(e.displacement), "")
	case letter == 'm':
		return "%mm" + strconv.Itoa(int(e.rm))
	case letter == 'w':
		return "%xmm" + strconv.Itoa(int(rm))
	}
	return register(rm, wide || letter == 'q')
}

// plainForm is keyed by selector, table and opcode. A form is a mnemonic, or two
// for without and with REX.W, and the letters of its operands.
func plainForm(key uint32) string {
	switch key {
	case 0x66_02_f6:
		return "adcx eg"
	case 0xf3_02_f6:
		return "adox eg"
	case 0x00_02_c8, 0x00_02_c9, 0x00_02_ca, 0x00_02_cc, 0x00_02_cd:
		return nth("sha1nexte sha1msg1 sha1msg2 - sha256msg1 sha256msg2", int(key&7)) + " wv"
	case 0x00_02_cb:
		return "sha256rnds2 0wv"
	case 0x00_03_cc:
		return "sha1rnds4 iwv"
	case 0x66_02_cf:
		return "gf2p8mulb wv"
	case 0x66_03_ce:
		return "gf2p8affineqb iwv"
	case 0x66_03_cf:
		return "gf2p8affineinvqb iwv"
	case 0x00_02_f9:
		return "movdiri ge"
	case 0x00_01_b9:
		return "ud1 eg"
	case 0x00_01_ff:
		return "ud0 eg"
	case 0x00_01_07:
		return "sysretl|sysretq"
	case 0x00_01_35:
		return "sysexitl|sysexitq"
	case 0x00_01_50:
		return "movmskps wg"
	case 0x66_01_50:
		return "movmskpd wg"
	case 0x00_01_d7:
		return "pmovmskb mg"
	case 0x66_01_d7:
		return "pmovmskb wg"
	case 0xf3_01_09:
		return "wbnoinvd"
	}
	return ""
}

// fixedForm is keyed by selector, table, opcode and the ModRM byte.
func fixedForm(key uint32) string {
	switch {
	case key == 0xf3_01_1e_fa:
		return "endbr64"
	case key == 0xf3_01_1e_fb:
		return "endbr32"
	case key == 0xf3_01_01_ea:
		return "saveprevssp"
	case key == 0x00_01_01_c8:
		return "monitor ACD"
	case key == 0x00_01_01_c9:
		return "mwait aC"
	case key&^0xf == 0x00_01_01_c0:
		return nth("- vmcall vmlaunch vmresume vmxoff - - - - - clac stac", int(key&0xf))
	case key&^0xf == 0x00_01_01_d0:
		return nth("- - - - vmfunc - - - vmrun vmmcall vmload vmsave stgi clgi skinit invlpga", int(key&0xf))
	case key&^0xf == 0x00_01_01_e0:
		return nth("- - - - - - - - serialize - - - - - rdpkru wrpkru", int(key&0xf))
	}
	return ""
}

// registerForm is keyed by selector, table, opcode and the digit in reg.
func registerForm(key uint32) string {
	switch key {
	case 0xf3_01_1e_1:
		return "rdsspd|rdsspq e"
	case 0xf3_01_ae_5:
		return "incsspd|incsspq e"
	case 0xf3_01_ae_6:
		return "umonitor q"
	case 0x66_01_ae_6:
		return "tpause e"
	case 0xf2_01_ae_6:
		return "umwait e"
	case 0x00_01_c7_6:
		return "rdrand e"
	case 0x00_01_c7_7:
		return "rdseed e"
	case 0xf3_01_c7_7:
		return "rdpid q"
	}
	return ""
}

// memoryForm is keyed like registerForm.
func memoryForm(key uint32) string {
	switch key {
	case 0x66_01_ae_6:
		return "clwb e"
	case 0x66_01_ae_7:
		return "clflushopt e"
	case 0x00_01_1c_0:
		return "cldemote e"
	case 0x00_01_0d_0:
		return "prefetch e"
	case 0xf3_01_01_5:
		return "rstorssp e"
	}
	return ""
}
