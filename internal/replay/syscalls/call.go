package syscalls

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// EventName names the event whose samples each hold one call, as docs/reference/file-format.md describes.
const EventName = "sideband:syscalls"

// State says how much of a call was seen.
type State uint8

// The states.
const (
	Finished   State = iota
	Unfinished       // it has not returned, or never does
	Continued        // only its return was seen
	Inherited        // no call, but a descriptor that was open at the start: see [AppendInherited]
)

// Quality says how much of the memory behind an argument is known.
type Quality uint8

// The qualities.
const (
	Whole Quality = iota
	Cut
	Unreadable
)

// Copy is memory that an argument pointed to. An array of strings has one for each.
type Copy struct {
	Arg     int
	Quality Quality
	Data    []byte
}

// EndOfTexts is the Arg of the empty copy that follows an array of strings, if that is whole.
const EndOfTexts = 255

// Call is one system call.
type Call struct {
	*Spec
	State           State
	Start, Duration uint64 // in nanoseconds; without a duration, Start is when it was seen
	Value           int64  // the result
	Values          [6]uint64
	Copies          []Copy
	Copied          bool   // the tracer copies memory, so a string without a copy could not be read
	Losses          uint32 // changes whenever calls have been lost
	Partial         bool   // other threads of its process may be untraced

	Files [6]string // what the descriptors among the arguments are, where that is known
}

// Errno returns the error that the call returned, or 0.
func (c *Call) Errno() syscall.Errno {
	const maxErrno = 4095
	if c.State == Unfinished || c.Value >= 0 || c.Value < -maxErrno {
		return 0
	}
	return syscall.Errno(-c.Value)
}

// Copy returns the first copy of an argument's memory.
func (c *Call) Copy(arg int) Copy {
	for _, found := range c.Copies {
		if found.Arg == arg {
			return found
		}
	}
	return Copy{Arg: arg, Quality: Unreadable}
}

// Header is the start of a sample's data. The BPF program has the same structure.
type Header struct {
	State    State
	Compat   bool
	Size     uint16 // of the copies that follow
	Number   int32
	Losses   uint32
	Partial  bool
	_        [3]byte
	Duration uint64
	Result   int64
	Args     [6]uint64
}

// HeaderSize is the size of a [Header].
const HeaderSize = 80

const copyHeaderSize = 4

// ErrDamaged reports a sample that holds no call.
var ErrDamaged = errors.New("a sample of " + EventName + " is damaged")

// Decode fills c from a sample's data and time. Its copies borrow the data.
func (t *Table) Decode(c *Call, data []byte, time uint64) error {
	order := binary.LittleEndian
	if len(data) < HeaderSize || State(data[0]) > Inherited || int(order.Uint16(data[2:])) > len(data)-HeaderSize {
		return ErrDamaged
	}
	*c = Call{
		Spec:     t.Spec(int32(order.Uint32(data[4:])), data[1] != 0),
		State:    State(data[0]),
		Losses:   order.Uint32(data[8:]),
		Duration: min(order.Uint64(data[16:]), time),
		Value:    int64(order.Uint64(data[24:])),
		Copies:   c.Copies[:0],
		Copied:   true,
		Partial:  data[12] != 0,
	}
	c.Start = time - c.Duration
	for i := range c.Values {
		c.Values[i] = order.Uint64(data[32+8*i:])
	}
	for rest := data[HeaderSize:][:order.Uint16(data[2:])]; len(rest) > 0; {
		if len(rest) < copyHeaderSize || int(order.Uint16(rest[2:])) > len(rest)-copyHeaderSize {
			return ErrDamaged
		}
		end := copyHeaderSize + int(order.Uint16(rest[2:]))
		c.Copies = append(c.Copies, Copy{int(rest[0]), Quality(rest[1]), rest[copyHeaderSize:end]})
		rest = rest[end:]
	}
	return nil
}

// Append appends the data of a sample. copies are as [AppendCopy] makes them.
func (h Header) Append(dst, copies []byte) []byte {
	h.Size = uint16(len(copies))
	dst, _ = binary.Append(dst, binary.LittleEndian, h) // A Header has a fixed size.
	dst = append(dst, copies...)
	for len(dst)%8 != 4 { // With its size, a sample's data fills whole words.
		dst = append(dst, 0)
	}
	return dst
}

// AppendCopy appends a copy as a sample holds it.
func AppendCopy(dst []byte, c Copy) []byte {
	dst = binary.LittleEndian.AppendUint16(append(dst, byte(c.Arg), byte(c.Quality)), uint16(len(c.Data)))
	return append(dst, c.Data...)
}

// AppendInherited appends the data of a sample which says that a descriptor is open.
func AppendInherited(dst []byte, fd int, file string, closeOnExec bool) []byte {
	h := Header{State: Inherited, Number: -1, Result: int64(fd)}
	if closeOnExec {
		h.Args[1] = unix.O_CLOEXEC
	}
	return h.Append(dst, AppendCopy(nil, Copy{Data: []byte(file)}))
}

// SocketAddress returns a struct sockaddr as text: an address with its port, a path, or else its family.
// The name of an abstract socket starts with @.
func SocketAddress(data []byte) string {
	if len(data) < 2 {
		return ""
	}
	family := binary.LittleEndian.Uint16(data)
	withPort := func(address netip.Addr) string {
		return netip.AddrPortFrom(address, binary.BigEndian.Uint16(data[2:])).String()
	}
	switch {
	case family == unix.AF_INET && len(data) >= 8:
		return withPort(netip.AddrFrom4([4]byte(data[4:])))
	case family == unix.AF_INET6 && len(data) >= 24:
		return withPort(netip.AddrFrom16([16]byte(data[8:])))
	case family == unix.AF_LOCAL && len(data) > 2 && data[2] == 0:
		return "@" + string(data[3:])
	case family == unix.AF_LOCAL && len(data) > 2:
		return unix.ByteSliceToString(data[2:])
	case family == unix.AF_LOCAL:
		return "unnamed"
	case family == unix.AF_NETLINK:
		return "netlink"
	}
	return "family " + strconv.Itoa(int(family))
}
