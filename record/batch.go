package record

import (
	"encoding/binary"
	"fmt"
	"iter"
)

// Split yields the records in a batch of whole records in this machine's byte order,
// such as the bytes of a ring. Each Body aliases batch. An error ends the sequence.
func Split(batch []byte) iter.Seq2[Raw, error] {
	return func(yield func(Raw, error) bool) {
		for rest := batch; len(rest) > 0; {
			size := 0
			if len(rest) >= HeaderSize {
				size = int(binary.NativeEndian.Uint16(rest[6:]))
			}
			if size < HeaderSize || size > len(rest) {
				yield(Raw{}, badSize(size, len(rest)))
				return
			}
			raw := Raw{
				Type: Type(binary.NativeEndian.Uint32(rest)),
				Misc: Misc(binary.NativeEndian.Uint16(rest[4:])),
				Body: rest[HeaderSize:size:size],
			}
			if !yield(raw, nil) {
				return
			}
			rest = rest[size:]
		}
	}
}

func badSize(claimed, left int) error {
	return fmt.Errorf("a record claims %d bytes, where %d are left", claimed, left)
}

// Append appends the record to a batch as a ring would hold it, which [Split] undoes.
// Its Body must be under 64 KiB, as that of any record that was read or encoded is.
func (r Raw) Append(batch []byte) []byte {
	batch = binary.NativeEndian.AppendUint32(batch, uint32(r.Type))
	batch = binary.NativeEndian.AppendUint16(batch, uint16(r.Misc))
	batch = binary.NativeEndian.AppendUint16(batch, uint16(HeaderSize+len(r.Body)))
	return append(batch, r.Body...)
}
