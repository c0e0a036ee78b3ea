package cli

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// Limit is the value of --fail-above: a percentage, with or without its sign.
type Limit struct {
	Fraction *float64 // nil if the flag was not given
}

// Exceeded is the status of a command that found its limit exceeded.
const Exceeded Status = 1

// Set parses a percentage.
func (l *Limit) Set(text string) error {
	number := strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(text), "%"))
	percent, err := strconv.ParseFloat(number, 64)
	if err != nil || percent < 0 || math.IsNaN(percent) || math.IsInf(percent, 0) {
		return errors.New("expected a percentage of 0 or more, such as 1%")
	}
	l.Fraction = new(percent / 100)
	return nil
}

func (l *Limit) String() string {
	if l.Fraction == nil {
		return ""
	}
	return strconv.FormatFloat(*l.Fraction*100, 'g', 6, 64) + "%"
}

// Type names the value in help.
func (*Limit) Type() string { return "percent" }

// Trouble prints an error and gives it the status 2, so that a script can tell it from [Exceeded].
// Statuses and wrong command lines pass through.
func Trouble(cmd *cobra.Command, err error) error {
	_, isStatus := errors.AsType[Status](err)
	wrong, isUsage := errors.AsType[usage](err)
	if err == nil || isStatus || isUsage && wrong.IsUsage() || errors.Is(err, syscall.EPIPE) {
		return err
	}
	message(cmd.ErrOrStderr(), err.Error())
	return Status(2)
}
