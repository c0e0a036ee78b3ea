// Package control is the channel of --control, through which another program steers stat or record.
package control

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ack is perf's answer to an order. Its clients read the NUL too.
const ack = "ack\n\x00"

// Order is one line from the channel.
type Order struct {
	Verb     string // in lower case
	Argument string
}

func (o Order) String() string { return strings.TrimSpace(o.Verb + " " + o.Argument) }

// Channel delivers orders. The zero value delivers none.
type Channel struct {
	// Orders is closed when the sender has gone. Its reader may then set it to nil.
	Orders <-chan Order

	files   []*os.File // for orders and, if there is one, for acks
	closed  chan struct{}
	closing sync.Once
}

type usageError struct{ error }

// IsUsage tells a command that the fault lies in its command line.
func (usageError) IsUsage() bool { return true }

// Open opens fifo:CONTROL[,ACK] or fd:CONTROL[,ACK]. An empty name gives a channel with no orders.
func Open(channel string) (*Channel, error) {
	c := new(Channel)
	if channel == "" {
		return c, nil
	}
	kind, list, _ := strings.Cut(channel, ":")
	names := strings.Split(strings.TrimSuffix(list, ","), ",")
	open := map[string]func(string, int) (*os.File, error){"fifo": openFIFO, "fd": openDescriptor}[kind]
	if open == nil || len(names) > 2 || names[0] == "" {
		return nil, usageError{fmt.Errorf("--control takes fifo:CONTROL[,ACK] or fd:CONTROL[,ACK], not %q", channel)}
	}
	for i, name := range names {
		file, err := open(name, []int{unix.O_RDONLY, unix.O_WRONLY}[i])
		if err != nil {
			c.Close()
			return nil, fmt.Errorf("--control: %w", err)
		}
		c.files = append(c.files, file)
	}
	orders := make(chan Order)
	c.Orders = orders
	c.closed = make(chan struct{})
	go c.listen(orders)
	return c, nil
}

// openFIFO opens both ends, and so neither waits for a client nor ends when one leaves.
func openFIFO(path string, _ int) (*os.File, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().Type() != fs.ModeNamedPipe {
		return nil, fmt.Errorf("%s is not a FIFO.\nTo make one: mkfifo %[1]s", path)
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

func openDescriptor(number string, access int) (*os.File, error) {
	fd, err := strconv.ParseUint(strings.TrimSpace(number), 10, 31)
	if err != nil {
		return nil, fmt.Errorf("%q is not the number of a descriptor", number)
	}
	return OpenInherited(int(fd), access)
}

// OpenInherited opens a descriptor that this process was started with, for unix.O_RDONLY or unix.O_WRONLY.
// It makes a copy, since the command may need the descriptor too.
func OpenInherited(fd, access int) (*os.File, error) {
	mode, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	// One that closes on exec was not inherited: it is this process's own.
	own, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	mode &= unix.O_ACCMODE
	if err != nil || own&unix.FD_CLOEXEC != 0 || mode != access && mode != unix.O_RDWR {
		purpose, redirection := "writing", ">"
		if access == unix.O_RDONLY {
			purpose, redirection = "reading", "<"
		}
		return nil, fmt.Errorf("descriptor %d is not open for %s.\nTo open it, add: %[1]d%[3]sFILE",
			fd, purpose, redirection)
	}
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot use descriptor %d: %w", fd, err)
	}
	return os.NewFile(uintptr(copied), fmt.Sprint("descriptor ", fd)), nil
}

func (c *Channel) listen(orders chan<- Order) {
	defer close(orders)
	scanner := bufio.NewScanner(c.files[0])
	scanner.Split(splitOrders)
	for scanner.Scan() {
		verb, argument, _ := strings.Cut(strings.TrimSpace(scanner.Text()), " ")
		if verb == "" {
			continue
		}
		select {
		case orders <- Order{strings.ToLower(verb), strings.TrimSpace(argument)}:
		case <-c.closed:
			return
		}
	}
}

// splitOrders ends an order at a line break or NUL or, since perf's clients may send neither, once it is whole.
func splitOrders(data []byte, atEOF bool) (advance int, order []byte, err error) {
	if end := bytes.IndexAny(data, "\n\x00"); end >= 0 {
		return end + 1, data[:end], nil
	}
	const longest = 4096
	whole := slices.Contains([]string{"enable", "disable", "ping", "stop"}, string(data))
	if whole || atEOF && len(data) > 0 || len(data) >= longest {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// Acknowledge tells the sender that an order has been carried out.
func (c *Channel) Acknowledge() error {
	if len(c.files) < 2 {
		return nil
	}
	// A FIFO that nobody empties must not hold up the measurement. Not every file takes a deadline.
	_ = c.files[1].SetWriteDeadline(time.Now().Add(time.Second))
	_, err := c.files[1].WriteString(ack)
	return err
}

// Close releases the channel, which may be nil. Later calls do nothing.
func (c *Channel) Close() {
	if c == nil {
		return
	}
	c.closing.Do(func() {
		if c.closed != nil {
			close(c.closed)
		}
		for _, file := range c.files {
			_ = file.Close() // a pipe has nothing left to write
		}
	})
}
