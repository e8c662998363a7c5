// Package hugepage allocates large arrays on huge pages where the system has
// them, which spares most page faults and address translations.
package hugepage

import "unsafe"

const pageBytes = 2 << 20

// Make is make([]T, n).
func Make[T any](n int) []T {
	size := int(unsafe.Sizeof(*new(T)))
	if n*size < 2*pageBytes {
		return make([]T, n)
	}
	// A page that the array shares with its neighbour would not be huge. What is skipped is never touched.
	s := make([]T, n+pageBytes/size)
	s = s[-uintptr(unsafe.Pointer(&s[0]))%pageBytes/uintptr(size):][:n:n]
	advise(unsafe.Slice((*byte)(unsafe.Pointer(&s[0])), n*size))
	return s
}
