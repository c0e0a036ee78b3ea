package disasm

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Objdump is a program with the options of GNU objdump, for a user who wants its spelling.
type Objdump struct {
	Path  string
	Style string // its -M, if not empty
}

// Respell gives instructions, which must follow each other, the program's text. Those that it
// divides otherwise keep theirs, so that samples and targets stay where they are.
func (o Objdump) Respell(machine elf.Machine, instructions []Instruction) error {
	if len(instructions) == 0 {
		return nil
	}
	listing, err := o.run(machine, instructions)
	if err != nil {
		return fmt.Errorf("cannot run %s: %w", o.Path, err)
	}
	texts := map[uint64]string{}
	for line := range strings.Lines(listing) {
		head, text, _ := strings.Cut(line, ":\t")
		if addr, err := strconv.ParseUint(strings.TrimSpace(head), 16, 64); err == nil {
			text, _, _ = strings.Cut(text, " # ")
			text, _, _ = strings.Cut(text, "//")
			texts[addr] = strings.Join(strings.Fields(text), " ")
		}
	}
	if len(texts) == 0 {
		return fmt.Errorf("%s printed no instructions. It must take the options of GNU objdump", o.Path)
	}
	for i := range instructions {
		in := &instructions[i]
		text := texts[in.Addr]
		if text == "" || i+1 < len(instructions) && texts[instructions[i+1].Addr] == "" {
			continue
		}
		if in.Use != None {
			target := strconv.FormatUint(in.Target, 16)
			text = strings.Replace(text, "0x"+target, target, 1)
		}
		in.Mnemonic, in.Operands, _ = strings.Cut(text, " ")
	}
	return nil
}

// run passes the bytes, and not their file, which code from a recording does not have.
func (o Objdump) run(machine elf.Machine, instructions []Instruction) (listing string, err error) {
	code, err := os.CreateTemp("", "sideband-code-")
	if err != nil {
		return "", err
	}
	defer code.Close()
	if err := os.Remove(code.Name()); err != nil { // The program gets it as a descriptor.
		return "", err
	}
	var all []byte
	for _, in := range instructions {
		all = append(all, in.Bytes...)
	}
	if _, err := code.Write(all); err != nil {
		return "", err
	}
	arch := "i386:x86-64"
	if machine == elf.EM_AARCH64 {
		arch = "aarch64"
	}
	args := []string{"-Dz", "-b", "binary", "-m", arch, "--no-show-raw-insn", fmt.Sprintf("--adjust-vma=%#x", instructions[0].Addr)}
	if o.Style != "" {
		args = append(args, "-M", o.Style)
	}
	cmd := exec.Command(o.Path, append(args, "/dev/fd/3")...)
	cmd.ExtraFiles = []*os.File{code}
	out, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", errors.New(cmp.Or(string(bytes.TrimSpace(failed.Stderr)), failed.Error()))
	}
	return string(out), err
}
