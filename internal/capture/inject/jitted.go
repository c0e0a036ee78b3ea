package inject

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

var (
	errOtherClock = errors.New("its times cannot be compared with the samples'. Record with -k mono")
	errNoDump     = errors.New("it is not here, and perf's files belong beside it")
)

// AddJittedFiles writes, beside each jitdump, an ELF file for each of its functions that the
// recording carries, and adds a mapping of it. That is how perf names such code. Call it after AddNames.
func (s *Survey) AddJittedFiles() {
	var lacking gaps
	arch := object.MachineOf(cmp.Or(s.header.Arch, runtime.GOARCH))
	failed := map[string]bool{}
	for _, note := range s.header.Symbols {
		if note.Source != perfdata.FromJITDump || failed[note.Path] {
			continue
		}
		if err := s.addJitted(note, arch); err != nil {
			failed[note.Path] = true
			lacking.add(note.Path, err)
		}
	}
	slices.SortStableFunc(s.jitted, func(a, b *record.Mmap) int { return cmp.Compare(a.Time, b.Time) })
	s.tell("sideband can name the code of these jitdumps in the new recording, but perf cannot", lacking)
}

func (s *Survey) addJitted(note perfdata.Symbols, arch elf.Machine) error {
	// A recording may name any folder. Only one that has the jitdump is written to.
	if info, err := os.Lstat(note.Path); err != nil || !info.Mode().IsRegular() || !machine.IsJITDump(note.Path) {
		return errNoDump
	}
	for _, symbol := range note.List {
		if !s.monotonic || symbol.Time == 0 {
			return errOtherClock
		}
		path := filepath.Join(filepath.Dir(note.Path), fmt.Sprintf("jitted-%d-%d.so", note.PID, len(s.jitted)))
		if err := writeAnew(path, jittedFile(arch, symbol)); err != nil {
			return err
		}
		s.jitted = append(s.jitted, &record.Mmap{
			Stamp: record.Stamp{PID: note.PID, TID: note.PID, Time: symbol.Time},
			Mode:  record.ModeUser, PID: note.PID, TID: note.PID,
			Addr: symbol.Start, Len: symbol.End - symbol.Start, FileOffset: textOffset, Path: path,
			Prot: unix.PROT_READ | unix.PROT_EXEC, Flags: unix.MAP_PRIVATE,
		})
	}
	return nil
}

// writeAnew follows no link at path, since the folder may be another user's.
func writeAnew(path string, contents []byte) error {
	_ = os.Remove(path) // If it stays, opening says so.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(contents)
	return errors.Join(err, f.Close())
}

// textOffset is where the code lies in a jitted file, and also its address there.
const textOffset = 0x80

// jittedFile returns a shared object that holds one function.
func jittedFile(machine elf.Machine, symbol perfdata.Symbol) []byte {
	const (
		text, symtab, strtab          = 1, 2, 3 // the numbers of the sections
		headerSize, segmentSize       = 64, 56
		sectionSize, symbolSize       = 64, 24
		sectionNames                  = "\x00.text\x00.symtab\x00.strtab\x00"
		textName, symtabName, strName = 1, 7, 15
	)
	size := symbol.End - symbol.Start
	names := sectionNames + symbol.Name + "\x00"
	symbolsAt := (textOffset + uint64(len(symbol.Code)) + 7) &^ 7
	sectionsAt := symbolsAt + 2*symbolSize
	namesAt := sectionsAt + 4*sectionSize

	var out bytes.Buffer
	put := func(v any) { _ = binary.Write(&out, binary.LittleEndian, v) } // Each value has a fixed size.
	pad := func(to uint64) { out.Write(make([]byte, int(to)-out.Len())) }
	put(elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_DYN), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Phoff: headerSize, Shoff: sectionsAt, Ehsize: headerSize,
		Phentsize: segmentSize, Phnum: 1, Shentsize: sectionSize, Shnum: 4, Shstrndx: strtab,
	})
	put(elf.Prog64{
		Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Off: textOffset, Vaddr: textOffset,
		Filesz: uint64(len(symbol.Code)), Memsz: size, Align: 16,
	})
	pad(textOffset)
	out.Write(symbol.Code)
	pad(symbolsAt)
	put([]elf.Sym64{{}, {
		Name: uint32(len(sectionNames)), Info: elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC), Shndx: text, Value: textOffset, Size: size,
	}})
	put([]elf.Section64{
		text: {
			Name: textName, Type: uint32(elf.SHT_PROGBITS), Flags: uint64(elf.SHF_ALLOC | elf.SHF_EXECINSTR),
			Addr: textOffset, Off: textOffset, Size: uint64(len(symbol.Code)), Addralign: 16,
		},
		symtab: {
			Name: symtabName, Type: uint32(elf.SHT_SYMTAB), Off: symbolsAt, Size: 2 * symbolSize,
			Link: strtab, Info: 1, Addralign: 8, Entsize: symbolSize,
		},
		strtab: {Name: strName, Type: uint32(elf.SHT_STRTAB), Off: namesAt, Size: uint64(len(names)), Addralign: 1},
	})
	out.WriteString(names)
	return out.Bytes()
}
