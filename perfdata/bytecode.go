package perfdata

import (
	"bytes"

	"github.com/sideband-perf/sideband/record"
)

// bytecodeMark starts what follows a program's last array. No array covers it, so other readers pass over it.
const bytecodeMark = "BYTECODE"

func (c *codec) bytecode(p *record.BPFProgram) {
	size := uint32(len(p.Bytecode))
	c.U32(&size)
	c.Borrowed(&p.Bytecode, uint64(size))
	list(c, &p.References, 8, func(r *record.BPFReference) {
		c.U32(&r.Instruction)
		c.text(&r.Name)
	})
}

func encodeBytecode(data *codec, p record.BPFProgram) {
	if len(p.Bytecode) > 0 {
		data.Array([]byte(bytecodeMark))
		data.bytecode(&p)
		data.Reserved(data.Padding(0))
	}
}

// decodeBytecode reads what follows the tags in a program's data.
func decodeBytecode(c *codec, data []byte, tags array, p *record.BPFProgram) {
	end := min(tags.offset+uint64(tags.count)*uint64(tags.stride), uint64(len(data)))
	if rest, found := bytes.CutPrefix(data[end:], []byte(bytecodeMark)); found {
		in := decoder(rest, c.Big())
		in.bytecode(p)
		c.Require(in.Err() == nil, "expected a BPF program's bytecode to lie within its data")
	}
}
