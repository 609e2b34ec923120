/* A library with cuBLASLt's name. Its functions are found in the stand-in driver, which it links.
 */
const int standin_cublas_version = 13;
