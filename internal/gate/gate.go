// Package gate gives Go the pause between fork and exec that it lacks. The program
// runs itself again in [Environment], and this package's init then waits for a
// command and becomes it.
//
// The exec must come from the main thread, for events opened on the pid follow only
// that thread, and init is the one place sure to run there. The package imports only
// syscall, so that its init runs before nearly all others.
//
// On its socket the gate writes one byte when it is ready, reads a [Request], writes
// the CPU time it has used, and execs, which closes the socket. If the exec fails it
// writes the errno. Numbers are 8 bytes, little-endian.
package gate

import "syscall"

const (
	variable = "SIDEBAND_GATE_SOCKET"
	// failed is a shell's status for a command that it cannot run.
	failed = 127
)

func init() {
	if socket, ok := syscall.Getenv(variable); ok {
		serve(socket)
		syscall.Exit(failed)
	}
}

// Environment returns the whole of the gate's environment, given its socket's number.
// The command's own goes in the request, so that settings meant for it do not act on the gate.
func Environment(socket string) []string {
	return []string{variable + "=" + socket, "GOMAXPROCS=1", "GOGC=off"}
}

// Request encodes a command. No string may hold a NUL.
func Request(path string, args, env []string) []byte {
	var text []byte
	for _, list := range [][]string{{path}, args, env} {
		for _, s := range list {
			text = append(append(text, s...), 0)
		}
	}
	return append(appendNumber(appendNumber(nil, int64(len(text))), int64(len(args))), text...)
}

func appendNumber(dst []byte, n int64) []byte {
	for shift := 0; shift < 64; shift += 8 {
		dst = append(dst, byte(n>>shift))
	}
	return dst
}

func number(data []byte) (n int64) {
	for i, b := range data[:8] {
		n |= int64(b) << (8 * i)
	}
	return n
}

func serve(name string) {
	// A set-id program must not run whatever its caller asks for.
	if syscall.Geteuid() != syscall.Getuid() || syscall.Getegid() != syscall.Getgid() {
		return
	}
	socket := 0
	for _, digit := range name {
		socket = socket*10 + int(digit-'0')
	}
	syscall.CloseOnExec(socket)
	if !send(socket, []byte{0}) {
		return
	}
	path, args, env, ok := receive(socket)
	var used syscall.Rusage
	if !ok || syscall.Getrusage(syscall.RUSAGE_SELF, &used) != nil {
		return
	}
	if !send(socket, appendNumber(appendNumber(nil, used.Utime.Nano()), used.Stime.Nano())) {
		return
	}
	errno, _ := syscall.Exec(path, args, applySignals(env)).(syscall.Errno) //nolint:errorlint // never wrapped
	send(socket, appendNumber(nil, int64(errno)))
}

func send(socket int, data []byte) bool {
	for {
		if err := syscall.Sendto(socket, data, syscall.MSG_NOSIGNAL, nil); err != syscall.EINTR {
			return err == nil
		}
	}
}

// receive reads a request. It fails if the parent gave up or died before sending it all.
func receive(socket int) (path string, args, env []string, ok bool) {
	const header = 16
	var data []byte
	chunk := make([]byte, 8192)
	for len(data) < header || int64(len(data)-header) < number(data) {
		n, err := syscall.Read(socket, chunk)
		if err == syscall.EINTR {
			continue
		}
		if n <= 0 {
			return "", nil, nil, false
		}
		data = append(data, chunk[:n]...)
	}
	var words []string
	for start, i := header, header; i < len(data); i++ {
		if data[i] == 0 {
			words, start = append(words, string(data[start:i])), i+1
		}
	}
	count := number(data[8:])
	if count < 0 || count >= int64(len(words)) {
		return "", nil, nil, false
	}
	return words[0], words[1 : 1+count], words[1+count:], true
}
