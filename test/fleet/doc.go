// Package fleet runs Hansa as it is run in production, on one Linux machine: several nodes on
// PostgreSQL behind HAProxy, with agents of their own. Its tests break things, and the benchmark loads it.
package fleet
