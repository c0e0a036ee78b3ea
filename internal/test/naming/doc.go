// Package naming tests whole recordings: that every view names and weighs their functions rightly.
package naming
