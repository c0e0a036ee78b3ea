// Package syscalls is the model of system calls: what each is named and takes, how a traced one
// is stored, which files its descriptors mean, and the sums of many. It does no I/O.
package syscalls

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

//go:generate bash table.sh
//go:embed table.txt
var tableText string

// Kind says what an argument or a result is.
type Kind uint8

// The kinds. The memory that those from Text on point to is copied.
const (
	Number     Kind = iota // 64 bits without a sign
	Long                   // with one
	Uint                   // 32 bits without a sign
	Int                    // with one
	Mode                   // permissions
	Pointer                // or other bits that read best in hexadecimal
	Descriptor             // which may be AT_FDCWD
	Text
	Texts         // an array of strings, which ends in NULL
	Time          // a struct timespec
	Address       // of a socket; the next argument is its length
	FilledAddress // one that the call writes; the next argument points to its length
	FilledPair    // two descriptors that the call writes
	FilledText    // one that the call writes; the result is its length
)

// Arg is a parameter of a call.
type Arg struct {
	Name  string
	Kind  Kind
	Names *Names // of its values, or nil
}

// Spec describes one system call.
type Spec struct {
	Name    string
	Number  int32
	Args    []Arg
	Result  Kind // Long, Pointer or Descriptor
	Effect  Effect
	Final   bool // it never returns
	Unknown bool // the table lacks it
	Compat  bool // a 32-bit program made it

	noFollow uint64 // O_NOFOLLOW on its architecture
}

// Table is the calls of one architecture. It is for one goroutine.
type Table struct {
	Specs []*Spec // those that have a name

	byNumber []*Spec
	unnamed  map[unnamedCall]*Spec
}

type unnamedCall struct {
	number int32
	compat bool
}

// MaxNumber is above the numbers of all calls that have a name.
const MaxNumber = 1024

// NewTable returns the calls of an architecture, named as Go or uname names it.
func NewTable(arch string) (*Table, error) {
	arm := arch == "arm64" || arch == "aarch64"
	if !arm && arch != "amd64" && arch != "x86_64" {
		return nil, fmt.Errorf("sideband knows the system calls of amd64 and arm64, and not those of %q", arch)
	}
	t := &Table{byNumber: make([]*Spec, MaxNumber), unnamed: map[unnamedCall]*Spec{}}
	for line := range strings.Lines(tableText) {
		words := strings.Fields(line)
		column := words[1]
		if arm {
			column = words[2]
		}
		number, err := strconv.Atoi(column)
		if err != nil { // Only the other architecture has it.
			continue
		}
		s := newSpec(words[0], words[3:], arm)
		s.Number = int32(number)
		t.Specs = append(t.Specs, s)
		t.byNumber[number] = s
	}
	return t, nil
}

// Spec returns the call with a number. That of a 32-bit program, which has other numbers, stays unnamed.
func (t *Table) Spec(number int32, compat bool) *Spec {
	if !compat && uint32(number) < MaxNumber && t.byNumber[number] != nil {
		return t.byNumber[number]
	}
	s := t.unnamed[unnamedCall{number, compat}]
	if s != nil {
		return s
	}
	s = &Spec{Name: fmt.Sprint("syscall_", number), Number: number, Result: Long, Unknown: true, Compat: compat}
	if compat {
		s.Name = fmt.Sprint("syscall32_", number)
	} else {
		s.Args = plainArgs()
	}
	if len(t.unnamed) < 4*MaxNumber {
		t.unnamed[unnamedCall{number, compat}] = s
	}
	return s
}

func plainArgs() (args []Arg) {
	for i := range 6 {
		args = append(args, Arg{Name: "arg" + strconv.Itoa(i), Kind: Pointer})
	}
	return args
}

func newSpec(name string, params []string, arm bool) *Spec {
	s := &Spec{Name: name, Result: Long, Effect: effectOf(name), Final: name == "exit" || name == "exit_group"}
	s.noFollow = openBitsOf(arm).noFollow
	switch {
	case s.Effect.returnsDescriptor():
		s.Result = Descriptor
	case name == "mmap" || name == "mremap" || name == "brk" || name == "shmat":
		s.Result = Pointer
	}
	if slices.Contains(params, "?") {
		s.Args = plainArgs()
		return s
	}
	for _, param := range params {
		arg, declared, _ := strings.Cut(param, ":")
		s.Args = append(s.Args, Arg{arg, kindOf(name, arg, declared), namesOf(name, arg, arm)})
	}
	if name == "clone" && arm {
		s.Args[3], s.Args[4] = s.Args[4], s.Args[3]
	}
	return s
}

// kindOf refines the type that the kernel declares.
func kindOf(call, arg, declared string) Kind {
	switch declared {
	case "chars":
		return kindOfChars(call, arg)
	case "address":
		if call == "bind" || call == "connect" || call == "sendto" {
			return Address
		}
		return FilledAddress
	case "time":
		if call == "futex" { // For some operations it is a number.
			return Pointer
		}
		return Time
	case "pointer":
		return kindOfPointer(arg)
	}
	switch {
	case arg == "max_fd" || call == "close_range":
		return Uint
	case strings.HasSuffix(arg, "fd") || strings.HasPrefix(arg, "fd") || arg == "fildes":
		return Descriptor
	case call == "ioctl":
		return Pointer
	}
	switch declared {
	case "int":
		return Int
	case "uint":
		return Uint
	case "long":
		return Long
	case "mode":
		return Mode
	}
	switch arg {
	case "addr", "new_addr", "start", "brk", "newsp", "tls", "arg", "arg2", "arg3", "arg4", "arg5", "flags":
		return Pointer
	}
	return Number
}

func kindOfPointer(arg string) Kind {
	switch arg {
	case "argv":
		return Texts
	case "fildes", "usockvec":
		return FilledPair
	}
	return Pointer
}

func kindOfChars(call, arg string) Kind {
	switch arg {
	case "buf":
		if call == "getcwd" || strings.HasPrefix(call, "readlink") {
			return FilledText
		}
		return Pointer
	case "ubuf", "list", "optval", "shmaddr", "u_msg_ptr", "vec", "_callout_info":
		return Pointer
	}
	if call == "sethostname" || call == "setdomainname" { // These need not end in a zero.
		return Pointer
	}
	return Text
}
