//go:build linux

package bpfstat

import (
	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/result"
)

// Loaded describes the BPF programs that are in the kernel now.
func Loaded() ([]result.LoadedProgram, error) {
	infos, err := bpf.Programs()
	if err != nil {
		return nil, err
	}
	uses := findUses()
	loaded := make([]result.LoadedProgram, len(infos))
	for i, info := range infos {
		loaded[i] = result.LoadedProgram{
			ID:     uint32(info.ID),
			Name:   info.Name,
			Type:   info.Type,
			Tag:    info.Tag,
			Loaded: info.Loaded,
			UID:    info.UID,
			BTF:    info.HasBTF,
			Maps:   info.Maps,
		}
		loaded[i].ProgramUses = uses[uint32(info.ID)]
		if info.CodeBytes > 0 {
			loaded[i].CodeBytes = &info.CodeBytes
		}
	}
	return loaded, nil
}
