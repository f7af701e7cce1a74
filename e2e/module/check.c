/* Running this shows that a node has the module's image, which holds no other program. */

int main(void) { return 0; }
