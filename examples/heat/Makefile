# An ordinary Makefile. Plain `make` builds the program with the system's compiler, and this builds it with kernels:
#     make CC="polyc cc --function summarize"
CFLAGS = -std=c11 -O2 -Wall -Wextra -Werror -MMD
LDLIBS = -lm
OBJECTS = heat.o plate.o

heat: $(OBJECTS)

clean:
	rm -f heat $(OBJECTS) $(OBJECTS:.o=.d)

.PHONY: clean
-include $(OBJECTS:.o=.d)
