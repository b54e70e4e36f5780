/* Gives a program more static TLS than a usual stack has room for. */
__attribute__((used)) _Thread_local char large_tls[32 << 20];
