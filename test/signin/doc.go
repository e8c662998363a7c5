// Package signin signs in to the built binary through real directories, providers and a real browser.
// Its tests need the build tag lab, and Samba's need root.
package signin
