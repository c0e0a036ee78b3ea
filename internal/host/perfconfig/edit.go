package perfconfig

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"
)

// Set gives keys, as [ParseKey] returns them, their values in one file. It keeps the
// rest of the text, the file's mode and owner, and any link that leads to it.
// Readers see all of the changes or none.
func Set(path string, settings []Setting) error {
	path = followLinks(path)
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	// The file is replaced, so it is the directory that writers take turns on. Some
	// network file systems have no such lock, and the change is still atomic there.
	for errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX), unix.EINTR) {
		continue
	}

	text, old, err := readForEdit(path)
	if err != nil {
		return err
	}
	for _, s := range settings {
		if text, err = edit(path, text, s.Key, s.Value); err != nil {
			return err
		}
	}
	if len(text) > maxFileSize {
		return errors.New("it would be larger than the limit of 1 MiB")
	}
	return replace(path, text, old)
}

// followLinks returns the file that path leads to, even if that does not exist yet.
func followLinks(path string) string {
	const maxLinks = 40
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil && !filepath.IsAbs(target) {
			target = filepath.Join(dir, target)
		}
		path = target
	}
	return path
}

// readForEdit returns no text and no information for a file that does not exist.
func readForEdit(path string) (string, fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil, nil
	case err != nil:
		return "", nil, err
	case !info.Mode().IsRegular():
		return "", nil, errors.New("it is not a regular file")
	}
	// Renaming over a file would get round its being read-only.
	if err := unix.Faccessat(unix.AT_FDCWD, path, unix.W_OK, unix.AT_EACCESS); err != nil {
		return "", nil, err
	}
	return readFile(path)
}

// edit changes the value that is in force, or else adds a line to the key's section.
func edit(path, text, key, value string) (string, error) {
	if strings.ContainsAny(value, "\r\x00") {
		return "", fmt.Errorf("the value of %s holds a carriage return or NUL, which the syntax cannot express", key)
	}
	doc := parse(path, text)
	if doc.faults != nil {
		return "", fmt.Errorf("it has a line that must be fixed first:\n%w", doc.faults[0])
	}
	value = quote(value)
	for _, e := range slices.Backward(doc.entries) {
		if e.Key == key {
			if e.bare {
				value = " = " + value
			}
			return text[:e.start] + value + text[e.end:], nil
		}
	}
	section := sectionOf(key)
	newline := lineEnd(text)
	line := newline + "\t" + key[len(section)+1:] + " = " + value
	if end, ok := doc.ends[section]; ok {
		return text[:end] + line + text[end:], nil
	}
	for text != "" && !strings.HasSuffix(text, newline+newline) {
		text += newline
	}
	if name, sub, ok := strings.Cut(section, "."); ok {
		section = name + ` "` + strings.NewReplacer(`"`, `\"`, `\`, `\\`).Replace(sub) + `"`
	}
	return text + "[" + section + "]" + line + newline, nil
}

// lineEnd returns what ends the first line.
func lineEnd(text string) string {
	p := parser{text: text}
	p.skipToLineEnd()
	start := p.at
	p.nextLine()
	return cmp.Or(text[start:p.at], "\n")
}

// quote spells a value so that it reads back the same.
func quote(value string) string {
	var out []byte
	for _, c := range []byte(value) {
		if i := strings.IndexByte(escaped, c); i >= 0 {
			out = append(out, '\\', escapeLetters[i])
		} else {
			out = append(out, c)
		}
	}
	if value == "" || strings.ContainsAny(value, "#;") || strings.ContainsFunc(value, unicode.IsSpace) {
		return `"` + string(out) + `"`
	}
	return string(out)
}

func replace(path, text string, old fs.FileInfo) (err error) {
	mode := fs.FileMode(0o666) // less the umask, for a new file
	if old != nil {
		mode = 0o600
	}
	temp, err := os.OpenFile(path+"."+rand.Text()[:8], os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			// The first error is the one to report.
			_ = temp.Close()
			_ = os.Remove(temp.Name())
		}
	}()
	if old != nil {
		if err := errors.Join(temp.Chown(owner(old)), temp.Chmod(old.Mode())); err != nil {
			return fmt.Errorf("cannot keep its owner and mode: %w", err)
		}
	}
	if _, err := temp.WriteString(text); err != nil {
		return err
	}
	if err := errors.Join(temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
