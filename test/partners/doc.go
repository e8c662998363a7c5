// Package partners plays two organisations, each with a server of its own, and walks the portal in Chromium.
// Its tests need the tag lab.
package partners
