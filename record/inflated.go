package record

import (
	"bytes"

	"github.com/sideband-perf/sideband/internal/wire"
)

// deflate cuts a record off after its stamp. When several events listen for
// KSYMBOL, BPF_EVENT or TEXT_POKE, many kernels add the size of each one's stamp
// to the records of the next, and leave the ring's old bytes in the extra room.
func (l *Layout) deflate(raw *Raw) {
	if l == nil || len(l.attrs) == 0 || l.attrs[0].Flags&FlagSampleIDAll == 0 {
		return
	}
	payload, ok := payloadSize(raw, l.big)
	if !ok {
		return
	}
	// A stamp's size depends on its event, which only the stamp tells. Try the
	// longest first, since its middle can pass for the end of a shorter one.
	for size := fieldBytes(trailerFields); size >= 0; size -= 8 {
		if l.stampSizes>>size&1 == 0 || payload+size > len(raw.Body) {
			continue
		}
		cut := Raw{Type: raw.Type, Body: raw.Body[:payload+size]}
		if event, err := l.writer(&cut); err == nil && stampSize(&l.attrs[event]) == size {
			raw.Body = cut.Body
			return
		}
	}
}

func stampSize(a *Attr) int { return fieldBytes(a.SampleType & trailerFields) }

// payloadSize returns where the stamp begins in a record of a type that can be inflated.
func payloadSize(raw *Raw, big bool) (int, bool) {
	var size int
	switch in := wire.New(raw.Body, big); raw.Type {
	case TypeBPFEvent:
		size = 16
	case TypeKsymbol:
		in.Bytes(16)
		size = 16 + bytes.IndexByte(in.Rest(), 0) + 1
	case TypeTextPoke:
		in.Bytes(8)
		size = 12 + int(in.U16()) + int(in.U16())
	default:
		return 0, false
	}
	return (size + 7) &^ 7, true
}
