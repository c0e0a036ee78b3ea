package synthetic

import (
	"encoding/binary"
	"fmt"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Tracepoint returns an event that samples every hit of the tracepoint with an id.
func Tracepoint(name string, id uint64) perfdata.Event {
	e := Clock(record.SampleRaw)
	e.Name = name
	e.Attr.Type, e.Attr.Config = record.PMUTracepoint, id
	e.Attr.SamplePeriod = 1
	return e
}

// Formats gives the recording the formats of the tracepoints with ids from 1 on. Each
// lists its fields, which are signed numbers of 8 bytes, one after another.
func (r *Recording) Formats(formats ...[]string) *Recording {
	order := binary.LittleEndian
	data := order.AppendUint32([]byte("\x17\x08\x44tracing0.6\x00\x00\x08"), 4096)
	data = order.AppendUint64(append(data, "header_page\x00"...), 0)
	data = order.AppendUint64(append(data, "header_event\x00"...), 0)
	data = order.AppendUint32(data, uint32(len(formats)))
	for i, fields := range formats {
		text := fmt.Sprintf("name: event\nID: %d\nformat:\n", i+1)
		for j, name := range fields {
			text += fmt.Sprintf("\tfield:long %s;\toffset:%d;\tsize:8;\tsigned:1;\n", name, 8*j)
		}
		data = append(order.AppendUint64(data, uint64(len(text))), text...)
	}
	r.header.TracingData = append(data, make([]byte, 20)...)
	return r
}

// Hit returns a sample of the event with an index, whose fields have these values.
func Hit(event int, pid int32, time, address uint64, values ...int64) *record.Sample {
	s := Sample(pid, time, address)
	s.Event, s.ID = event, uint64(event)+1
	s.Period = 1
	for _, value := range values {
		s.Raw = binary.LittleEndian.AppendUint64(s.Raw, uint64(value))
	}
	s.Raw = append(s.Raw, 0, 0, 0, 0) // With its size, the data fills whole words.
	return s
}
