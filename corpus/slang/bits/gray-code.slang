module gray_code;

public uint toGray(uint n) { return n ^ (n >> 1); }
