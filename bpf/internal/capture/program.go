//go:build linux

// Package capture copies BPF programs out of the kernel in two ways that give the
// same bytes: by id with the bpf system call, and from inside their load with a [Hook].
package capture

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// The sections of a program are the kernel's own arrays. hook.c has the same list.
const (
	addresses = iota
	lengths
	tags
	code
	funcInfo
	lineInfo
	lineAddresses
	types
	summarySection
	begin
)

const (
	funcInfoSize = 8
	lineInfoSize = 16
)

// summary is hook.c's struct of that name.
type summary struct {
	LoadTime            uint64
	Type, UID, BTFID, _ uint32
	Tag                 [8]byte
	Name                [16]byte
}

type sections [summarySection][]byte

var errInconsistent = errors.New("the kernel's description of it is inconsistent")

// program puts the sections together. The result shares their memory.
func (s *sections) program(id uint32, head summary) (record.BPFProgram, error) {
	order := binary.NativeEndian
	p := record.BPFProgram{
		ID: id, Type: head.Type, Name: unix.ByteSliceToString(head.Name[:]), Tag: head.Tag,
		LoadTime: head.LoadTime, UID: head.UID, BTFID: head.BTFID,
	}
	if len(s[code]) == 0 {
		return p, nil // interpreted, or run by a device
	}
	count := len(s[addresses]) / 8
	if len(s[lengths]) != count*4 || len(s[tags]) != count*8 {
		return p, errInconsistent
	}
	p.Functions = make([]record.BPFFunction, count)
	rest := s[code]
	for i := range p.Functions {
		f, length := &p.Functions[i], int(order.Uint32(s[lengths][i*4:]))
		if length > len(rest) {
			return p, errInconsistent
		}
		f.Addr, f.Tag = order.Uint64(s[addresses][i*8:]), [8]byte(s[tags][i*8:])
		f.Code, rest = rest[:length:length], rest[length:]
		if at := i * funcInfoSize; at < len(s[funcInfo]) {
			f.Instruction, f.TypeID = order.Uint32(s[funcInfo][at:]), order.Uint32(s[funcInfo][at+4:])
		}
	}
	for i := range min(len(s[lineInfo])/lineInfoSize, len(s[lineAddresses])/8) {
		line := s[lineInfo][i*lineInfoSize:]
		const columnBits = 10
		position := order.Uint32(line[12:])
		p.Lines = append(p.Lines, record.BPFLine{
			Addr:        order.Uint64(s[lineAddresses][i*8:]),
			Instruction: order.Uint32(line), File: order.Uint32(line[4:]), Source: order.Uint32(line[8:]),
			Line: position >> columnBits, Column: position & (1<<columnBits - 1),
		})
	}
	return p, nil
}
