package safe

import (
	"strconv"
	"strings"
)

// Cell returns a field of separated output that a spreadsheet takes for text, or for the number that it is.
// What would start a formula gets an apostrophe before it, and a field with a quote or the separator is quoted.
func Cell(field, separator string) string {
	field = Text(field)
	if startsFormula(field) {
		field = "'" + field
	}
	// A line that starts with # would pass for a comment.
	if strings.Contains(field, separator) || strings.Contains(field, `"`) || strings.HasPrefix(field, "#") {
		return `"` + strings.ReplaceAll(field, `"`, `""`) + `"`
	}
	return field
}

// Remark returns text for a comment of separated output, which a spreadsheet splits like any other line.
// Without a separator it is [Text].
func Remark(text, separator string) string {
	if separator == "" {
		return Text(text)
	}
	parts := strings.Split(Text(text), separator)
	for i := 1; i < len(parts); i++ {
		if startsFormula(parts[i]) || strings.HasPrefix(strings.TrimLeft(parts[i], " "), `"`) {
			parts[i] = "'" + parts[i]
		}
	}
	return strings.Join(parts, separator)
}

func startsFormula(field string) bool {
	field = strings.TrimSpace(field)
	if len(field) < 2 || !strings.ContainsAny(field[:1], "=+-@") {
		return false
	}
	_, err := strconv.ParseFloat(strings.TrimSuffix(field, "%"), 64)
	return err != nil || strings.Trim(field[1:], "0123456789.%") != ""
}
