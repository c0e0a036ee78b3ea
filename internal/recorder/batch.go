package recorder

import (
	"encoding/binary"
	"iter"

	"github.com/sideband-perf/sideband/record"
)

// Samples yields the samples among whole records, such as those that a sink is given.
func Samples(batch []byte) iter.Seq[record.Raw] {
	return func(yield func(record.Raw) bool) {
		for raw, rest, ok := cut(batch); ok; raw, rest, ok = cut(rest) {
			if raw.Type == record.TypeSample && !yield(raw) {
				return
			}
		}
	}
}

// AppendRecord appends a record as a ring would hold it.
func AppendRecord(batch []byte, raw record.Raw) []byte {
	order := binary.NativeEndian
	batch = order.AppendUint16(order.AppendUint32(batch, uint32(raw.Type)), uint16(raw.Misc))
	return append(order.AppendUint16(batch, uint16(record.HeaderSize+len(raw.Body))), raw.Body...)
}
